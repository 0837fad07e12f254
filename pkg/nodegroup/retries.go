package nodegroup

import (
	"regexp"
	"slices"
	"time"
)

// retryTime is how long a provider is given to get past an error of no known kind.
const retryTime = 2 * time.Minute

// Providers report every error under one reason, so only the cloud's own words tell them apart.
var (
	throttling = regexp.MustCompile(`(?i)throttl|(rate|request) ?limit|rate exceeded|too ?many ?requests`)
	shortage   = regexp.MustCompile(`(?i)insufficient|stock|quota|limitexceeded|exhausted|allocationfailed|overconstrained|` +
		`skunotavailable|(un|not )fulfillable|max\w+exceeded|spotmaxpricetoolow|not have enough resources|terminated|invalidconfiguration`)
)

// Retry is an error after which a provider goes on trying to create a machine's instance.
type Retry struct {
	Message string
	// Since is zero if the provider does not say.
	Since time.Time
}

// givesUp reports whether a machine that its provider is still trying to create counts as failed.
// A shortage does at once, since another group may have stock. Throttling does not: it passes, it
// applies to the whole account, and ordering elsewhere would add to it.
func (s *survey) givesUp(m *member) bool {
	// A condition keeps its time when only its reason changes, so an error may be much younger than it says.
	if m.untroubled && m.Retry.Message != "" {
		m.errorSeen = s.Now
	}
	m.untroubled = m.Retry.Message == ""
	switch retry := m.Retry; {
	case retry.Message == "" || throttling.MatchString(retry.Message):
		return false
	case shortage.MatchString(retry.Message):
		return true
	}
	return !s.before(slices.MaxFunc([]time.Time{m.Created, m.Retry.Since, m.errorSeen}, time.Time.Compare).Add(retryTime))
}
