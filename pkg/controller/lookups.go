package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"

	"headroom.dev/headroom/apis/autoscaling/v1beta1"
	"headroom.dev/headroom/pkg/demand"
	"headroom.dev/headroom/pkg/hold"
	"headroom.dev/headroom/pkg/workload"
)

const (
	lookupTimeout = 10 * time.Second
	// parallelLookups is per namespace, so that one whose webhook hangs delays no other.
	parallelLookups = 8
	firstRetry      = 2 * time.Second
	// admissionLag is how long an API server may take to apply an object that the controller has seen, such as a LimitRange.
	admissionLag = 10 * time.Second

	// dryRunInterval is how soon a change to a mutating webhook shows. Other changes show at once.
	dryRunInterval    = 10 * time.Minute
	scaleInterval     = 5 * time.Second
	consumersInterval = time.Hour
)

// lookups answers, for one namespace, the questions that the shared cache cannot. Each is worked on in
// the background for as long as passes keep asking it, so no pass waits for a webhook or a slow API.
// Only the namespace's one running pass calls its methods.
type lookups struct {
	r         *reconciler
	namespace string
	slots     chan struct{}

	dryRuns   table[*polled[*corev1.Pod]]
	scales    table[*polled[*autoscalingv1.Scale]]
	consumers table[*polled[sets.Set[string]]]
	pods      table[*podWatch]
	// warnings are those that have been sent and still hold.
	warnings table[struct{}]
}

func newLookups(r *reconciler, namespace string) *lookups {
	return &lookups{r: r, namespace: namespace, slots: make(chan struct{}, parallelLookups)}
}

// sweep ends what has not been asked for since the last sweep.
func (l *lookups) sweep() {
	l.dryRuns.sweep()
	l.scales.sweep()
	l.consumers.sweep()
	l.pods.sweep()
	l.warnings.sweep()
}

// table holds work that runs for as long as it is asked for.
type table[T any] struct{ entries map[string]*entry[T] }

type entry[T any] struct {
	value T
	stop  context.CancelFunc
	used  bool
}

func (t *table[T]) get(ctx context.Context, key string, start func(context.Context) T) T {
	if t.entries == nil {
		t.entries = map[string]*entry[T]{}
	}
	e := t.entries[key]
	if e == nil {
		e = &entry[T]{}
		ctx, e.stop = context.WithCancel(ctx)
		e.value = start(ctx)
		t.entries[key] = e
	}
	e.used = true
	return e.value
}

func (t *table[T]) sweep() {
	for key, e := range t.entries {
		if !e.used {
			e.stop()
			delete(t.entries, key)
		}
		e.used = false
	}
}

// polled is the latest answer to a question that is asked again and again.
type polled[T any] struct {
	mu    sync.Mutex
	value T
	err   error
}

func (p *polled[T]) get() (T, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.value, p.err
}

func (p *polled[T]) set(value T, err error) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed = fmt.Sprint(err) != fmt.Sprint(p.err) || !equality.Semantic.DeepEqual(value, p.value)
	p.value, p.err = value, err
	return changed
}

// poll returns a start function that calls fetch at the interval, sooner after an error, and queues a
// pass when the answer changes. The first answer is checked soon, as it may predate what raised the question.
func poll[T any](l *lookups, interval time.Duration, fetch func(context.Context) (T, error)) func(context.Context) *polled[T] {
	return func(ctx context.Context) *polled[T] {
		p := &polled[T]{err: demand.ErrPending}
		go func() {
			for retry, next := firstRetry, min(admissionLag, interval); ctx.Err() == nil; {
				l.slots <- struct{}{}
				attempt, cancel := context.WithTimeout(ctx, lookupTimeout)
				value, err := fetch(attempt)
				cancel()
				<-l.slots
				if p.set(value, err) {
					l.r.queue.Add(l.namespace)
				}
				delay := next
				if err != nil {
					delay, retry = retry, min(2*retry, interval)
				} else {
					retry, next = firstRetry, interval
				}
				select {
				case <-ctx.Done():
				case <-time.After(wait.Jitter(delay, 0.1)):
				}
			}
		}()
		return p
	}
}

// DryRun implements demand.Live.
func (l *lookups) DryRun(pod *corev1.Pod) (*corev1.Pod, error) {
	return l.dryRuns.get(l.r.lifetime, pod.Name, poll(l, dryRunInterval, func(ctx context.Context) (*corev1.Pod, error) {
		created, err := l.r.core.Pods(l.namespace).Create(ctx, pod.DeepCopy(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return nil, err
		}
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: created.Labels, Annotations: created.Annotations}, Spec: created.Spec}, nil
	})).get()
}

var (
	errNoScale       = errors.New("it does not exist, or its kind has no scale subresource")
	errNotNamespaced = errors.New("its kind is not namespaced")
)

// Scale is demand.Input's.
func (l *lookups) Scale(_ string, ref v1beta1.ScalableRef) (*autoscalingv1.Scale, error) {
	var last *autoscalingv1.Scale
	return l.scales.get(l.r.lifetime, fmt.Sprintf("%q", ref), poll(l, scaleInterval, func(ctx context.Context) (*autoscalingv1.Scale, error) {
		scale, err := l.readScale(ctx, ref)
		switch {
		case err == nil, errors.Is(err, errNoScale), errors.Is(err, errNotNamespaced), meta.IsNoMatchError(err):
		case last != nil:
			return last, nil // A passing fault is no reason to give up the room.
		case !apierrors.IsForbidden(err):
			err = fmt.Errorf("%w: %w", demand.ErrPassing, err)
		}
		last = scale
		return scale, err
	})).get()
}

func (l *lookups) readScale(ctx context.Context, ref v1beta1.ScalableRef) (*autoscalingv1.Scale, error) {
	mapping, err := l.r.mapper.RESTMapping(schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind})
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return nil, errNotNamespaced
	}
	object, err := l.r.dynamic.Resource(mapping.Resource).Namespace(l.namespace).Get(ctx, ref.Name, metav1.GetOptions{}, "scale")
	if apierrors.IsNotFound(err) {
		return nil, errNoScale
	} else if err != nil {
		return nil, err
	}
	whole, err := workload.DecodeScale(object)
	if err != nil {
		return nil, err
	}
	return &autoscalingv1.Scale{Spec: whole.Spec, Status: autoscalingv1.ScaleStatus{Selector: whole.Status.Selector}}, nil
}

// requestsInUse returns the names of the requests that unfinished pods consume.
func (l *lookups) requestsInUse() (sets.Set[string], error) {
	return l.consumers.get(l.r.lifetime, "", poll(l, consumersInterval, func(ctx context.Context) (sets.Set[string], error) {
		pods := l.r.metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(l.namespace)
		list := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return pods.List(ctx, opts)
		})
		names := sets.New[string]()
		err := list.EachListItem(ctx, metav1.ListOptions{FieldSelector: unfinishedPods}, func(obj runtime.Object) error {
			names.Insert(hold.RequestOf(&corev1.Pod{ObjectMeta: obj.(*metav1.PartialObjectMetadata).ObjectMeta}))
			return nil
		})
		return names, err
	})).get()
}
