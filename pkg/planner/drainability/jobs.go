package drainability

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headroom.dev/headroom/apis/headroom/v1alpha1"
	"headroom.dev/headroom/pkg/cluster"
	"headroom.dev/headroom/pkg/plan"
	"headroom.dev/headroom/pkg/workload"
)

// JobName returns "" for a pod that is not a Job's.
func JobName(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Job" {
		return owner.Name
	}
	return ""
}

// jobOf also returns nil if the Job is not known, as when files leave it out.
func (r *Rules) jobOf(pod *corev1.Pod) *batchv1.Job {
	if JobName(pod) == "" {
		return nil
	}
	return r.describe(pod).Job
}

// runningJob keeps no unhealthy node, whose pods are lost already. On an interrupted one, a pod stays only if
// ending in time is its Job's last chance.
func (r *Rules) runningJob(pod *corev1.Pod, cause plan.Cause) Block {
	name := JobName(pod)
	if name == "" || cause == plan.CauseUnhealthy || r.in.Overdue.Has(pod.Spec.NodeName) {
		return Block{}
	}
	left := 1
	if job := r.jobOf(pod); job != nil {
		left = workload.EvictionsLeft(job, pod)
	}
	switch {
	case left == 0:
		return Block{Reason: plan.KeptRunningJob, Message: fmt.Sprintf("belongs to Job %s, which its eviction would fail", name)}
	case left != workload.EvictionsIgnored && !cause.Urgent() && r.in.Settings.Drain.RunningJobs == v1alpha1.RunningJobsWait:
		return Block{Reason: plan.KeptRunningJob, Message: fmt.Sprintf("belongs to Job %s, and has not finished", name)}
	}
	return Block{}
}

// FailedJob says which Job would fail if it lost these pods as well as those that are spent.
func (r *Rules) FailedJob(pods []*cluster.Pod, cause plan.Cause) Block {
	if cause.Urgent() {
		return Block{}
	}
	lost := map[*batchv1.Job]int{}
	for _, pod := range pods {
		job := r.jobOf(pod.Pod)
		if job == nil || r.in.Overdue.Has(pod.Spec.NodeName) {
			continue
		}
		lost[job]++
		if !workload.SafeToEvict(pod.Pod) && r.lost[job]+lost[job] > workload.EvictionsLeft(job, pod.Pod) {
			return Block{
				Reason:  plan.KeptRunningJob,
				Message: fmt.Sprintf("Job %s/%s has too few retries left for the evictions of its pods", job.Namespace, job.Name),
			}
		}
	}
	return Block{}
}
