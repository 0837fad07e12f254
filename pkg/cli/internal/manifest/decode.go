package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"
)

type typeMeta = metav1.TypeMeta

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// envelope is what can be read of any document.
type envelope struct {
	typeMeta `json:",inline"`
	Metadata *struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
	} `json:"metadata"`
	Items []json.RawMessage `json:"items"`
}

// readValue reads an object, a List or an array. The items of a typed list have no type of their
// own and get inherited.
func (r *Reader) readValue(at origin, data []byte, inherited typeMeta) error {
	e := envelope{typeMeta: inherited}
	var err error
	if data[0] == '[' {
		err = json.Unmarshal(data, &e.Items)
	} else {
		// A field of the wrong type is left empty here, and named when the object is decoded.
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &e)
	}
	if strings.EqualFold(e.Kind, "List") {
		e.Kind = "List"
	}
	itemKind, isList := strings.CutSuffix(e.Kind, "List")
	switch {
	case data[0] == '[' || isList && e.Items != nil:
		for _, item := range e.Items {
			if err := r.readValue(at, item, typeMeta{APIVersion: e.APIVersion, Kind: itemKind}); err != nil {
				return err
			}
		}
		return nil
	case e.Kind != "" && !kindName.MatchString(e.Kind):
		return fmt.Errorf("kind %q is not the name of a kind", e.Kind)
	case e.Kind == "List" && (err != nil || !bytes.Contains(data, []byte(`"items"`))):
		return errors.New(`the List has no list of "items"`)
	case e.Kind == "List":
		return nil
	case e.Kind == "" && e.Metadata != nil:
		return fmt.Errorf(`object %q has no "kind"`, e.Metadata.Name)
	case e.Kind == "" && at.inFolder:
		r.warnOnce(at.file, at.file+" is passed over: it is not a Kubernetes manifest")
		return nil
	case e.Kind == "":
		return errors.New(`not a Kubernetes object: it has no "kind" and no "metadata"`)
	}
	return r.readObject(at, e, data, err)
}

func (r *Reader) readObject(at origin, e envelope, data []byte, envelopeErr error) error {
	gvk := e.GroupVersionKind()
	key := Key{GroupKind: gvk.GroupKind()}
	if e.Metadata != nil {
		key.Namespace, key.Name = e.Metadata.Namespace, e.Metadata.Name
		if key.Name == "" && e.Metadata.GenerateName != "" {
			key.Name = fmt.Sprint(e.Metadata.GenerateName, len(r.origins)+1)
		}
	}
	k, err := kindOf(e.typeMeta)
	if err != nil {
		return fmt.Errorf("%s %s: %w", e.Kind, key.Name, err)
	}
	key.Namespace = cmp.Or(key.Namespace, r.Namespace)
	switch {
	case k == nil:
		r.keepOther(at, gvk, key, data)
		return nil
	case key.Name == "":
		return fmt.Errorf("%s: %w", e.Kind, cmp.Or(envelopeErr, errors.New("metadata.name is missing")))
	case k.clusterScoped:
		key.Namespace = ""
	}
	if err := r.apply(at, k, gvk, key, data); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// keepOther keeps a custom resource, which a buffer or a group may refer to.
func (r *Reader) keepOther(at origin, gvk schema.GroupVersionKind, key Key, data []byte) {
	if gv := gvk.GroupVersion(); clientscheme.Scheme.IsVersionRegistered(gv) || isOurGroup(gv.Group) {
		if !clientscheme.Scheme.Recognizes(gvk) {
			r.warnOnce(gvk.String(), fmt.Sprintf("%s: %s is passed over: %s has no kind %q", at, key, gv, gvk.Kind))
		}
		return
	}
	u := &unstructured.Unstructured{}
	if key.Name != "" && u.UnmarshalJSON(data) == nil {
		u.SetNamespace(key.Namespace)
		r.Into.Add(u)
	}
}

func (r *Reader) apply(at origin, k *kind, gvk schema.GroupVersionKind, key Key, data []byte) error {
	if before, ok := r.origins[key]; ok && before.file == at.file && before.line != at.line {
		r.Warn(fmt.Sprintf("%s: %s is also at line %d, and the later one counts", at, key, before.line))
	}
	r.origins[key] = at

	obj, unknown, err := k.decode(gvk, data)
	if err != nil {
		return err
	}
	for _, field := range unknown {
		// A dump of a newer cluster has the same new field in every object.
		r.warnOnce(at.file+gvk.Kind+field.Error(), fmt.Sprintf("%s: %s: %v is ignored", at, key, field))
	}
	if stored := r.Into.Get(key); stored != nil && Stored(stored) && !Stored(obj) && stored.GetObjectKind().GroupVersionKind() == k.canonical(gvk) && k.sameFields(gvk) {
		if data, err = merge(stored, data); err != nil {
			return err
		}
		if obj, _, err = k.decode(gvk, data); err != nil {
			return err
		}
		r.Into.edited.Insert(key)
	}
	obj.SetName(key.Name)
	obj.SetNamespace(key.Namespace)
	if err := validate(gvk, obj, data, func(problem string) { r.Warn(fmt.Sprintf("%s: %s: %s", at, key, problem)) }); err != nil {
		return err
	}
	r.Into.Add(obj)
	r.Into.origins[key] = at.String()
	return nil
}

func (r *Reader) warnOnce(about, message string) {
	if !r.unknown[about] {
		r.unknown[about] = true
		r.Warn(message)
	}
}

// merge gives what kubectl apply would make of a stored object and a manifest.
func merge(stored client.Object, manifest []byte) ([]byte, error) {
	current, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	applied := []byte(stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(applied, manifest, current)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(current, patch)
}

// decode returns the object, defaulted and in the version that Headroom works with, and its
// unknown fields.
func (k *kind) decode(gvk schema.GroupVersionKind, data []byte) (client.Object, []error, error) {
	if k.sameFields(gvk) {
		gvk = k.canonical(gvk)
	}
	var obj runtime.Object = &unstructured.Unstructured{}
	if !k.untyped {
		var err error
		if obj, err = Scheme.New(gvk); err != nil {
			return nil, nil, err
		}
	}
	unknown, err := kjson.UnmarshalStrict(data, obj, kjson.DisallowUnknownFields)
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric) {
		err = cmp.Or(badQuantity(data), err)
	}
	if err != nil {
		return nil, nil, err
	}
	Scheme.Default(obj)
	out, err := k.convert(gvk, obj)
	return out, unknown, err
}

func (k *kind) convert(gvk schema.GroupVersionKind, obj runtime.Object) (client.Object, error) {
	if !k.sameFields(gvk) {
		for _, version := range []string{runtime.APIVersionInternal, k.versions[0]} {
			var err error
			if obj, err = Scheme.ConvertToVersion(obj, schema.GroupVersion{Group: gvk.Group, Version: version}); err != nil {
				return nil, err
			}
		}
	}
	obj.GetObjectKind().SetGroupVersionKind(k.canonical(gvk))
	out, ok := obj.(client.Object)
	if !ok {
		return nil, fmt.Errorf("%s has no metadata", gvk.Kind)
	}
	return out, nil
}

var (
	resourceList = regexp.MustCompile(`"(?:requests|limits|capacity|allocatable|hard|overhead|resources|default|defaultRequest|min|max)"\s*:\s*\{[^{}]*\}`)
	stringField  = regexp.MustCompile(`"([^"]*)"\s*:\s*"([^"]*)"`)
)

// badQuantity finds the value that the decoder refused without saying which it was.
func badQuantity(data []byte) error {
	for _, list := range resourceList.FindAll(data, -1) {
		for _, field := range stringField.FindAllSubmatch(list, -1) {
			if _, err := resource.ParseQuantity(strings.TrimSpace(string(field[2]))); err != nil {
				return fmt.Errorf("%s: %q is not a quantity such as 2, 500m or 4Gi", field[1], field[2])
			}
		}
	}
	return nil
}
