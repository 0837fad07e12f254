package demand

import (
	"errors"
	"fmt"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
)

func TestBufferSize(t *testing.T) {
	for name, c := range map[string]struct {
		workload int
		spec     string
		want     int32
	}{
		"replicas":                            {0, chunk + "replicas: 3", 3},
		"the tightest limit":                  {0, chunk + "limits: {cpu: 4, memory: 6Gi}", 6},
		"limits cap replicas":                 {0, chunk + "replicas: 10, limits: {cpu: 2200m}", 4},
		"limits below one chunk":              {0, chunk + "replicas: 5, limits: {cpu: 400m}", 0},
		"a limit on what is not requested":    {0, chunk + "replicas: 5, limits: {nvidia.com/gpu: 2, requests.cpu: 1}", 5},
		"a limit past int64":                  {0, chunk + "replicas: 5, limits: {cpu: 1e100, memory: 7Ei}", 5},
		"limits bring huge replicas in range": {0, chunk + "replicas: 2147483647, limits: {cpu: 1}", 2},
		"percentage beside a template":        {0, chunk + "replicas: 2, percentage: 500", 2},
		"percentage rounds up":                {10, web + "percentage: 25", 3},
		"percentage gives at least one":       {3, web + "percentage: 10", 1},
		"the larger size wins":                {40, web + "percentage: 10, replicas: 2", 4},
		"an empty workload":                   {0, web + "percentage: 50, limits: {cpu: 4}", 0},
		"the spec's replicas count":           {20, "scalableRef: {kind: Deployment, name: web}, percentage: 50", 10},
		"a Job's parallelism":                 {0, "scalableRef: {apiGroup: batch, kind: Job, name: job}, percentage: 50", 4},
		"the core group by name":              {0, "scalableRef: {apiGroup: core, kind: ReplicationController, name: rc}, percentage: 200", 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deployment(c.workload)
			w.put("Job", "job", "spec: {parallelism: 8, template: {spec: {"+containers+"}}}")
			w.put("ReplicationController", "rc", "spec: {template: {spec: {"+containers+"}}}")
			w.buffer(c.spec)
			w.wantCount(c.want)
		})
	}
}

func TestBufferProblems(t *testing.T) {
	for spec, c := range map[string]struct{ reason, says string }{
		web:                                      {reasonInvalid, "no size"},
		chunk + "limits: {nvidia.com/gpu: 2}":    {reasonInvalid, "no size"},
		chunk + web + "replicas: 1":              {reasonInvalid, "exactly one"},
		chunk + "replicas: -1":                   {reasonInvalid, "negative"},
		chunk + `limits: {cpu: "1e-999999999"}`:  {reasonInvalid, "limits.cpu"},
		chunk + "limits: {cpu: 1e100}":           {reasonTooManyPods, "1000000"},
		chunk + "provisioningStrategy: standby":  {ReasonNotServed, "standby"},
		"scalableRef: {kind: Fleet, name: web},": {reasonWorkload, "from a cluster"},
	} {
		w := newWorld(t)
		w.deployment(1)
		w.buffer(spec)
		w.wantSkipped(c.reason, c.says)
		want(t, "sets", len(w.Sets), 0)
	}
}

func TestQuotaCapsBuffers(t *testing.T) {
	for name, c := range map[string]struct {
		quota string
		want  int32
	}{
		"pods":                {"spec: {hard: {pods: 12}}\nstatus: {used: {pods: 9}}", 3},
		"object count":        {"spec: {hard: {count/pods: 12}}\nstatus: {used: {count/pods: 9}}", 3},
		"bare name":           {"spec: {hard: {memory: 5Gi}}\nstatus: {used: {memory: 1Gi}}", 4},
		"overdrawn":           {"spec: {hard: {requests.cpu: 1}}\nstatus: {used: {requests.cpu: 3}}", 0},
		"counted from pods":   {"spec: {hard: {requests.cpu: 2}}", 3},
		"an amount left out":  {"spec: {hard: {limits.cpu: 100}}", 0},
		"left out, elsewhere": {"spec: {hard: {limits.cpu: 100}, scopes: [Terminating]}", 20},
		"unrelated resource":  {"spec: {hard: {services: 0, requests.nvidia.com/gpu: 0}}", 20},
		"out of scope":        {"spec: {hard: {pods: 0}, scopes: [BestEffort]}", 20},
		"in scope":            {"spec: {hard: {pods: 2}, scopes: [NotTerminating]}", 1},
		"another class alone": {"spec: {hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}", 20},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pod("real", "", containers)
			w.put("ResourceQuota", "tenant", c.quota)
			w.buffer(chunk + "replicas: 20")
			w.wantCount(c.want)
			want(t, "limited", w.Buffers[0].Limited != "", c.want < 20)
		})
	}
}

func TestOlderBuffersGetTheQuotaFirst(t *testing.T) {
	w := newWorld(t)
	w.put("ResourceQuota", "tenant", "spec: {hard: {requests.cpu: 4}}\nstatus: {used: {requests.cpu: 1}}")
	w.put("CapacityBuffer", "z", "spec: {"+chunk+"replicas: 4}")
	w.after(time.Second).put("CapacityBuffer", "a", "spec: {"+chunk+"replicas: 5}")
	w.resolve()
	want(t, "targets", fmt.Sprint(w.Buffers[0].Target(), w.Buffers[1].Target()), "4 2")
}

func TestLocalAdmission(t *testing.T) {
	w := newWorld(t)
	w.put("LimitRange", "range", "spec: {limits: [{type: Container, default: {memory: 2Gi}, max: {cpu: 4}}]}")
	w.put("PriorityClass", "usual", "value: 10\nglobalDefault: true")
	w.put("RuntimeClass", "kata", "handler: kata\noverhead: {podFixed: {cpu: 250m}}\nscheduling: {nodeSelector: {kata: x}, tolerations: [{key: kata}]}")
	w.put("PodTemplate", "chunk", "template: {spec: {priority: 1000000, nodeName: n1, runtimeClassName: kata, containers: [{name: c, resources: {limits: {cpu: 2}}}]}}")
	w.buffer(chunk + "limits: {cpu: 7}")
	w.wantCount(3)
	s := w.shape()
	requests := s.Containers[0].Resources.Requests
	want(t, "shape", fmt.Sprintln(requests.Cpu(), requests.Memory(), *s.Priority, s.Overhead.Cpu(), s.NodeSelector, len(s.Tolerations), s.NodeName),
		"2 2Gi 10 250m map[kata:x] 1 \n")

	for spec, says := range map[string]string{
		"containers: [{name: c, resources: {limits: {cpu: 8}}}]":        "LimitRange range",
		"priorityClassName: absent, " + containers:                      "PriorityClass absent",
		"runtimeClassName: absent, " + containers:                       "RuntimeClass absent",
		"runtimeClassName: kata, nodeSelector: {kata: z}," + containers: "contradicts",
	} {
		w.put("PodTemplate", "chunk", "template: {spec: {"+spec+"}}")
		w.wantSkipped(reasonPodRefused, says)
	}
}

func TestShapeSurvivesARefusedDryRun(t *testing.T) {
	w := newWorld(t)
	w.buffer(chunk + "replicas: 1")
	var refusal error
	w.in.Live = dryRun(func(pod *corev1.Pod) (*corev1.Pod, error) {
		pod = pod.DeepCopy()
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "sidecar"})
		return pod, refusal
	})
	want(t, "containers from the webhook", len(w.resolve().shape().Containers), 2)

	refusal = ErrPending
	w.buffer(chunk + "replicas: 2")
	w.wantCount(1)
	want(t, "outcomes while pending", len(w.Buffers), 0)

	refusal = errors.New("webhook down")
	w.wantCount(2)
	want(t, "containers of the last shape", len(w.shape().Containers), 2)
	want(t, "said so", w.Buffers[0].Note != "", true)

	w.put("PodTemplate", "chunk", "template: {spec: {containers: [{name: other}]}}")
	want(t, "the first container, while nobody has admitted the changed template", w.resolve().shape().Containers[0].Name, "c")
}

func TestShapeFollowsLivePods(t *testing.T) {
	w := newWorld(t)
	w.deployment(3)
	w.buffer(web + "limits: {cpu: 4}")
	sized := func(name, app, cpu string) *corev1.Pod {
		return w.pod(name, "app: "+app, "containers: [{name: c, resources: {requests: {cpu: "+cpu+"}}}]")
	}
	sized("other", "db", "4")
	sized("done", "web", "4").Status.Phase = corev1.PodSucceeded
	sized("refused", "web", "400").Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
	sized("migration", "web", "4").OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
	w.wantCount(8)
	sized("a", "web", "250m")
	w.wantCount(16)
	sized("b", "web", "1").OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
	w.wantCount(4)
	want(t, "memory", w.shape().Containers[0].Resources.Requests.Memory().Equal(resource.MustParse("1Gi")), true)
}

type onePod struct {
	dryRun
	pod *corev1.Pod
}

func (o onePod) Pods(string, labels.Selector, bool) ([]*corev1.Pod, error) {
	return []*corev1.Pod{o.pod}, nil
}

func TestShapeKeepsTheSizeOfAWorkloadsLastPod(t *testing.T) {
	w := newWorld(t)
	w.deployment(0)
	w.buffer(web + "limits: {cpu: 4}")
	pod := w.pod("a", "app: web", "containers: [{name: c, resources: {requests: {cpu: 2}}}]")
	w.in.Live = onePod{func(pod *corev1.Pod) (*corev1.Pod, error) { return pod, nil }, pod}
	w.wantCount(2)
	pod.Status.Phase = corev1.PodSucceeded
	w.wantCount(2)
}

func TestSampledShapeLeavesOutWhatIsThePodsOwn(t *testing.T) {
	w := newWorld(t)
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: 8}}
	w.in.Scale = func(string, v1beta1.ScalableRef) (*autoscalingv1.Scale, error) { return scale, nil }
	for _, name := range []string{"a", "b"} {
		w.pod(name, "app: web, pod-template-hash: x, index: "+name, fmt.Sprintf(`nodeName: n1, containers: [{name: c, volumeMounts: [{name: own, mountPath: /a}]}],
 volumes: [{name: own, persistentVolumeClaim: {claimName: %s}}, {name: shared, persistentVolumeClaim: {claimName: all}}, {name: kube-api-access-x}]`, name))
	}
	w.buffer("scalableRef: {apiGroup: example.com, kind: Fleet, name: web}, percentage: 25")
	w.wantSkipped(reasonWorkload, "status.selector")
	scale.Status.Selector = "app=web"
	w.wantCount(2)
	s := w.shape()
	want(t, "shape", fmt.Sprintln(w.set().Spec.PodSets[0].Template.Labels, len(s.Volumes), s.Volumes[0].Name, len(s.Containers[0].VolumeMounts), s.NodeName),
		"map[app:web] 1 shared 0 \n")

	w.after(time.Minute).pod("c", "app: web, pod-template-hash: next", `containers: [{name: c}], topologySpreadConstraints: [{matchLabelKeys: [pod-template-hash]}]`)
	want(t, "labels that a spread matches", fmt.Sprint(w.resolve().set().Spec.PodSets[0].Template.Labels), "map[app:web pod-template-hash:next]")
	w.in.Scale = func(string, v1beta1.ScalableRef) (*autoscalingv1.Scale, error) { return nil, ErrPassing }
	w.wantCount(2)
}

func TestARecreatedSourceGetsANewSet(t *testing.T) {
	w := newWorld(t)
	w.buffer(chunk + "replicas: 1")
	first := w.resolve().set().UID
	w.buffer(chunk + "replicas: 2")
	want(t, "set after a change", w.resolve().set().UID, first)
	delete(w.objects, "CapacityBuffer/spare")
	w.buffer(chunk + "replicas: 2")
	want(t, "same set after recreation", w.resolve().set().UID == first, false)
}

// BenchmarkResolve is a pass over one namespace of 1,000 unchanged buffers, each with its own template.
func BenchmarkResolve(b *testing.B) {
	w := newWorld(b)
	w.put("ResourceQuota", "tenant", "spec: {hard: {pods: 10000}}")
	for i := range 1000 {
		name := fmt.Sprint("b", i)
		w.put("PodTemplate", name, "template: {metadata: {labels: {app: "+name+"}}, spec: {"+containers+"}}")
		w.put("CapacityBuffer", name, "spec: {podTemplateRef: {name: "+name+"}, replicas: 5}")
	}
	in := w.resolve().input()
	for b.Loop() {
		want(b, "sets", len(Resolve(in).Sets), 1000)
	}
}
