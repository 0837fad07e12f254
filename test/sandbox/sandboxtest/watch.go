package sandboxtest

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Watch fills the list and reports every later change, until ctx ends. It resumes where it was,
// because the API server drops a watch that falls behind.
func (e *Env) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) watch.Interface {
	e.T.Helper()
	e.List(list, opts...)
	changes, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return e.Client.Watch(ctx, list, (&client.ListOptions{Raw: &from}).ApplyOptions(opts))
		},
	})
	e.Must(err)
	e.T.Cleanup(changes.Stop)
	return changes
}
