package v1

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestValidate(t *testing.T) {
	for written, want := range map[string]string{
		"{}": "",
		"{weights: {packing: 0, ownRoom: 100}, podGroups: Ignore, arrivalTimeoutSeconds: 0}": "",
		"weights: {packing: 101}": "weights.packing: Invalid value: 101",
		"weights: {ownRoom: -1}":  "weights.ownRoom: Invalid value: -1",
		"weights: {ownRoom: 0, spareRoom: 0, neededNodes: 0, packing: 0}": "one weight must be above 0",
		"podGroups: gate":           `supported values: "Gate", "Ignore"`,
		"arrivalTimeoutSeconds: -5": "arrivalTimeoutSeconds: Invalid value: -5",
	} {
		var args HeadroomArgs
		if err := yaml.UnmarshalStrict([]byte(written), &args); err != nil {
			t.Fatal(err)
		}
		args.Default()
		err := args.Validate()
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", written, err, want)
		}
	}
}
