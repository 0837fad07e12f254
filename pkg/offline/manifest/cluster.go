package manifest

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"headroom.dev/headroom/pkg/config"
	"headroom.dev/headroom/pkg/planinput"
	"headroom.dev/headroom/pkg/workload"
)

// Cluster reads a live cluster. It never writes.
type Cluster struct {
	Client client.Client
	Warn   func(string)
}

// Query says what to read.
type Query struct {
	// Namespace is empty for all.
	Namespace string
	// Required kinds must be readable. Optional ones are left out, with a warning, if access is
	// denied. A kind that the cluster does not serve has no objects.
	Required, Optional []string
}

// Everything is all that a plan depends on.
func Everything() Query {
	q := Query{Required: []string{"Node", "Pod"}}
	for _, k := range kinds {
		q.Optional = append(q.Optional, k.name)
	}
	return q
}

// Reach makes one request, so that a server that is down is reported once and plainly.
func (c *Cluster) Reach() error {
	if _, err := c.Client.RESTMapper().RESTMapping(schema.GroupKind{Kind: "Pod"}, "v1"); err != nil {
		return fmt.Errorf("cannot read the cluster: %w", err)
	}
	return nil
}

// Load returns the objects that a query asks for.
func (c *Cluster) Load(ctx context.Context, q Query) (*Objects, error) {
	if err := c.Reach(); err != nil {
		return nil, err
	}
	found, denied := make([][]client.Object, len(kinds)), make([]bool, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, k := range kinds {
		required := slices.Contains(q.Required, k.name)
		if !required && !slices.Contains(q.Optional, k.name) {
			continue
		}
		group.Go(func() (err error) {
			found[i], err = c.list(ctx, k, q.Namespace)
			if denied[i] = apierrors.IsForbidden(err) && !required; denied[i] {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	objects := NewObjects()
	for i, k := range kinds {
		if gk := (schema.GroupKind{Group: k.group, Kind: k.name}); denied[i] {
			c.Warn(fmt.Sprintf("you may not list %s, so those objects are left out", gk))
		} else if (q.Namespace == "" || k.clusterScoped) && (slices.Contains(q.Required, k.name) || slices.Contains(q.Optional, k.name)) {
			objects.listed.Insert(gk)
		}
		for _, obj := range found[i] {
			objects.Add(obj)
		}
	}
	return objects, nil
}

// LoadCustom adds the objects of a kind that only other objects' references name.
func (c *Cluster) LoadCustom(ctx context.Context, into *Objects, gk schema.GroupKind) error {
	found, err := c.list(ctx, &kind{group: gk.Group, name: gk.Kind, untyped: true}, "")
	for _, obj := range found {
		if into.Get(KeyOf(obj)) == nil {
			into.Add(obj)
		}
	}
	return err
}

func (c *Cluster) list(ctx context.Context, k *kind, namespace string) ([]client.Object, error) {
	if k.name != "ConfigMap" {
		return c.listSelected(ctx, k, namespace, "")
	}
	var all []client.Object
	for _, name := range []string{config.PrioritiesName, planinput.RetainedName, planinput.HandoverName} {
		found, err := c.listSelected(ctx, k, namespace, "metadata.name="+name)
		if all = append(all, found...); err != nil {
			return all, err
		}
	}
	return all, nil
}

func (c *Cluster) listSelected(ctx context.Context, k *kind, namespace, fields string) ([]client.Object, error) {
	mapping, err := c.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: k.group, Kind: k.name}, k.versions...)
	if meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if k.clusterScoped {
		namespace = ""
	}
	gvk := mapping.GroupVersionKind
	var found []client.Object
	err = pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		list := k.newList(gvk)
		return list, c.Client.List(ctx, list, &client.ListOptions{Namespace: namespace, Limit: page.Limit, Continue: page.Continue, Raw: &page})
	}).EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
		obj, err := k.adopt(gvk, item)
		if err != nil {
			c.Warn(fmt.Sprintf("a %s in the cluster is left out: %v", k.name, err))
			return nil
		}
		obj.SetManagedFields(nil)
		found = append(found, obj)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", mapping.Resource.GroupResource(), err)
	}
	return found, nil
}

// newList is typed for built-in kinds, which then travel as protobuf. Custom resources are decoded
// one by one, so that one that a looser CRD let in does not hide the others.
func (k *kind) newList(gvk schema.GroupVersionKind) client.ObjectList {
	gvk.Kind += "List"
	if typed, err := clientscheme.Scheme.New(gvk); err == nil && !k.untyped {
		if list, ok := typed.(client.ObjectList); ok {
			return list
		}
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(gvk)
	return list
}

func (k *kind) adopt(gvk schema.GroupVersionKind, item runtime.Object) (client.Object, error) {
	u, ok := item.(*unstructured.Unstructured)
	if !ok {
		return k.convert(gvk, item)
	}
	if k.untyped {
		return u, nil
	}
	data, err := u.MarshalJSON()
	if err != nil {
		return nil, err
	}
	obj, _, err := k.decode(gvk, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeyOf(u), err)
	}
	return obj, nil
}

// Scale reads an object's scale subresource.
func (c *Cluster) Scale(ctx context.Context, key Key) (*autoscalingv1.Scale, error) {
	mapping, err := c.Client.RESTMapper().RESTMapping(key.GroupKind)
	if err != nil {
		return nil, err
	}
	obj, raw := &unstructured.Unstructured{}, &unstructured.Unstructured{}
	obj.SetGroupVersionKind(mapping.GroupVersionKind)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	if err := c.Client.SubResource("scale").Get(ctx, obj, raw); err != nil {
		return nil, fmt.Errorf("reading the scale of %s: %w", key, err)
	}
	return workload.DecodeScale(raw)
}
