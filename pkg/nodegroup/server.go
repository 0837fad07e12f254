package nodegroup

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ServerStart returns when the API server that holds the groups was started. It is the zero time
// if the server does not tell, as a management cluster's may not.
func (b Backend) ServerStart(ctx context.Context) (time.Time, error) {
	// Unlike /metrics, this page has a few dozen series.
	page, err := b.Server.Get().AbsPath("/metrics/slis").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, fmt.Errorf("asking the API server when it started: %w", err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return time.Time{}, fmt.Errorf("reading when the API server started: %w", err)
	}
	series := families["process_start_time_seconds"].GetMetric()
	if len(series) == 0 {
		return time.Time{}, nil
	}
	return time.Unix(int64(series[0].GetGauge().GetValue()), 0), nil
}
