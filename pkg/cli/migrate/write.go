package migrate

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"k8s.io/apimachinery/pkg/runtime"

	"headroom.dev/headroom/pkg/offline/manifest"
	"headroom.dev/headroom/pkg/offline/text"
)

// Objects are the objects to apply.
func (m *Migration) Objects() []runtime.Object {
	if m.Policy == nil {
		return []runtime.Object{m.Template, m.Buffer}
	}
	return []runtime.Object{m.Template, m.Buffer, m.Policy}
}

// YAML is the objects to apply, under comments that say what they replace and how closely.
func (m *Migration) YAML() (string, error) {
	var out strings.Builder
	comment := func(s string) {
		// Cleaning keeps a line break in a name from ending the comment.
		for line := range strings.SplitSeq(wordwrap.WrapString(text.Clean(s), 98), "\n") {
			out.WriteString("# " + line + "\n")
		}
	}
	out.WriteString("---\n")
	comment(fmt.Sprintf("Replaces %s. The chunks have no PriorityClass: spare room yields to any real pod.", manifest.KeyOf(m.From)))
	for _, note := range m.Notes {
		comment("Not exact: " + note)
	}
	for _, key := range m.Obsolete {
		comment(fmt.Sprintf("After applying this, delete %s.", key))
	}
	for i, obj := range m.Objects() {
		data, err := text.YAML(obj)
		if err != nil {
			return "", err
		}
		if i > 0 {
			out.WriteString("---\n")
		}
		out.Write(data)
	}
	return out.String(), nil
}

// Offer is a comment on what replaces all the pause pods at once. It is no object, since applying a
// HeadroomConfig would drop the settings of the one that is there.
const Offer = `# The buffers below keep the room that the pause pods keep. In their place, Headroom can learn the least
# room with which 99% of all new pods find a Ready node:
#   kubectl patch headroomconfig default --type merge -p '{"spec":{"waitTarget":{"percent":99}}}'
# By default that room adds at most 15% to the bill, which pays for no machine beside fewer than eight. So
# delete the pause pods only once "kubectl headroom explain waittarget" shows the room that you expect.
# To compare the two on your own history first: kubectl headroom replay --target 99%
`
