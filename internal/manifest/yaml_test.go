package manifest

import (
	"math/rand/v2"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestLeftoversAreFoundAsByTheParser(t *testing.T) {
	pieces := []string{
		"a: 1\n", "b:\n", "c: {d: 1}\n", "  e: 2\n", "- f\n", "  - g\n", "{h: 1}\n", "[i]\n", "j: |\n", "k\n", "# l\n", "\n",
		"---\n", "...\n", "%YAML 1.1\n", "'m'\n", "n: 1\r", "# o\u2028", "? p\n", "q: 'r\n", "\ufeff",
	}
	random, found := rand.New(rand.NewPCG(1, 0)), map[bool]int{}
	for range 20_000 {
		var source []byte
		for range 1 + random.IntN(4) {
			source = append(source, pieces[random.IntN(len(pieces))]...)
		}
		if _, err := yaml.YAMLToJSON(source); err != nil {
			continue
		}
		want := parserStopsEarly(source)
		if found[want]++; hasLeftovers(source) != want {
			t.Fatalf("%q: got %t, want %t", source, !want, want)
		}
	}
	if found[true] < 100 || found[false] < 100 {
		t.Errorf("the cases are one-sided: %v", found)
	}
}
