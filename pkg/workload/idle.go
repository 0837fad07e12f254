package workload

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	// OpenShift's pause image is called pod, ose-pod or origin-pod.
	pauseImage  = regexp.MustCompile(`(^|/)((\w+-)?pause(-\w+)?|(ose-|origin-)?pod(-rhel\d+)?)(:[\w.-]+)?(@.*)?$`)
	shellPrefix = regexp.MustCompile(`^(\S*/)?(ba|a|da)?sh +-\w*c\s+(--\s+)?`)
	// idleStep is a command that does no work. A script of nothing else, that waits, is idle.
	idleStep = regexp.MustCompile(`^((do|exec|while)\s+)*((\S*/)?(?P<wait>sleep\s+\S+|pause|pod|tail\s+-f\s+/dev/null)|true|:|done|wait(\s+\S+)?|trap\s.*|echo\s[^>$\x60]*|)$`)
)

// Idle reports whether a container does nothing but wait, as those of pause pods do.
func Idle(c *corev1.Container) bool {
	line := CommandLine(c)
	if line == "" {
		return pauseImage.MatchString(c.Image)
	}
	waits := false
	for step := range strings.FieldsFuncSeq(shellPrefix.ReplaceAllString(line, ""), func(r rune) bool { return strings.ContainsRune(";&|\n", r) }) {
		match := idleStep.FindStringSubmatch(strings.TrimSpace(step))
		if match == nil {
			return false
		}
		waits = waits || match[idleStep.SubexpIndex("wait")] != ""
	}
	return waits
}

// CommandLine joins a container's command and arguments.
func CommandLine(c *corev1.Container) string {
	return strings.Join(slices.Concat(c.Command, c.Args), " ")
}
