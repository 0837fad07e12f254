package forecast

import "testing"

func TestOneRareValueInAFullTallyIsLeftOut(t *testing.T) {
	var tally Tally[float64]
	for value := range mostTallied {
		tally.Add(float64(value), 100)
	}
	tally.Add(1000, 1)
	if got := tally.upper(func(value float64) float64 { return value }); got >= mostTallied {
		t.Errorf("most values are at most %v", got)
	}
}
