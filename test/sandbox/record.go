package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Resize is one change of a MachineSet's replicas.
type Resize struct {
	Group    string
	From, To int32
	// At is when this process saw the change.
	At time.Time
}

func (r Resize) String() string { return fmt.Sprintf("%s %d->%d", r.Group, r.From, r.To) }

type resizeLog struct {
	mu      sync.Mutex
	entries []Resize
	// generations are the latest that were seen.
	generations map[types.UID]int64
}

// ResizesAreCurrent returns an error while Resizes lacks a change that the API server has.
func (s *Sandbox) ResizesAreCurrent(ctx context.Context) error {
	var sets machinev1.MachineSetList
	if err := s.Client.List(ctx, &sets); err != nil {
		return err
	}
	s.resizes.mu.Lock()
	defer s.resizes.mu.Unlock()
	for _, set := range sets.Items {
		if set.Generation > s.resizes.generations[set.UID] {
			return fmt.Errorf("generation %d of MachineSet %s has not been seen", set.Generation, set.Name)
		}
	}
	return nil
}

// Resizes returns the changes of a MachineSet's replicas seen so far, in order; "" means every MachineSet.
func (s *Sandbox) Resizes(group string) []Resize {
	s.resizes.mu.Lock()
	defer s.resizes.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.resizes.entries), func(r Resize) bool { return group != "" && r.Group != group })
}

func (l *resizeLog) observe(before, after any) {
	old, set := before.(*machinev1.MachineSet), after.(*machinev1.MachineSet)
	r := Resize{Group: set.Name, From: ptr.Deref(old.Spec.Replicas, 0), To: ptr.Deref(set.Spec.Replicas, 0), At: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.generations[set.UID] = set.Generation; r.From != r.To {
		l.entries = append(l.entries, r)
	}
}

func (s *Sandbox) recordResizes(ctx context.Context) error {
	if slices.Contains(s.opts.SkipCRDs, "machinesets.machine.openshift.io") {
		return nil
	}
	informers, err := cache.New(s.Config, cache.Options{Scheme: Scheme})
	if err != nil {
		return err
	}
	informer, err := informers.GetInformer(ctx, &machinev1.MachineSet{})
	if err != nil {
		return err
	}
	s.resizes.generations = map[types.UID]int64{}
	handler := toolscache.ResourceEventHandlerFuncs{AddFunc: func(set any) { s.resizes.observe(set, set) }, UpdateFunc: s.resizes.observe}
	if _, err := informer.AddEventHandler(handler); err != nil {
		return err
	}
	s.Go("resize recorder", informers.Start)
	informers.WaitForCacheSync(ctx)
	return ctx.Err()
}

const auditLog = "audit.log"

// auditPolicy records ServiceAccounts alone. In the sandbox those are Headroom's daemons: all else is the administrator.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- level: Metadata
  userGroups: ["system:serviceaccounts"]
`

// Call is a request that a Headroom daemon made.
type Call struct {
	// User is the ServiceAccount's name.
	User string
	Verb string
	// Resource includes any subresource, as in "machinesets/scale".
	Resource        string
	Namespace, Name string
	DryRun          bool
	Code            int32
	// Denied means that RBAC refused it, other than while a restarted API server was still loading its roles,
	// or during WhileRolesAreDeleted.
	Denied bool
	// Refusal is the answer of one of Headroom's own admission policies, if that refused it.
	Refusal string
	At      time.Time
}

func (c Call) String() string {
	return fmt.Sprintf("%s: %s %s %s (%d)", c.User, c.Verb, c.Resource, path.Join(c.Namespace, c.Name), c.Code)
}

// IsWrite reports whether the call asked for a change.
func (c Call) IsWrite() bool {
	return !c.DryRun && !slices.Contains([]string{"get", "list", "watch"}, c.Verb)
}

// Calls returns the daemons' finished requests for resources, from the API server's audit log.
func (s *Sandbox) Calls() ([]Call, error) {
	data, err := os.ReadFile(filepath.Join(s.state, auditLog))
	if err != nil {
		return nil, err
	}
	var calls []Call
	for line := range bytes.Lines(data) {
		var e auditv1.Event
		// A line is cut short while it is being written, or if the server was killed.
		if json.Unmarshal(line, &e) != nil || e.ObjectRef == nil || e.ResponseStatus == nil {
			continue
		}
		calls = append(calls, Call{
			User: e.User.Username[strings.LastIndex(e.User.Username, ":")+1:], Verb: e.Verb,
			Resource: path.Join(e.ObjectRef.Resource, e.ObjectRef.Subresource), Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name,
			DryRun: strings.Contains(e.RequestURI, "dryRun="), Code: e.ResponseStatus.Code,
			Denied: e.Annotations["authorization.k8s.io/decision"] == "forbid" && e.Verb+" "+e.ObjectRef.Resource != s.opts.MayBeDenied &&
				!s.inOutage(e.RequestReceivedTimestamp.Time),
			At: e.StageTimestamp.Time,
		})
		if strings.Contains(e.ResponseStatus.Message, "ValidatingAdmissionPolicy 'headroom-") {
			calls[len(calls)-1].Refusal = e.ResponseStatus.Message
		}
	}
	return calls, nil
}

// outage is a time without roles, such as a restart of the API server, from the kill until it was ready.
type outage struct{ from, to time.Time }

// WhileRolesAreDeleted runs do, and counts no request made meanwhile as Denied.
func (s *Sandbox) WhileRolesAreDeleted(do func()) {
	defer s.endOutage(time.Now())
	do()
}

func (s *Sandbox) endOutage(from time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outages = append(s.outages, outage{from, time.Now()})
}

func (s *Sandbox) inOutage(t time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.outages, func(o outage) bool { return t.After(o.from) && t.Before(o.to) })
}
