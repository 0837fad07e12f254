package sandbox

import (
	"context"
	"fmt"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// install creates what a daemon needs in the cluster and returns its command line.
func (s *Sandbox) install(ctx context.Context, part Part) (Command, error) {
	name := daemonNames[part]
	path, err := Binary(name)
	if err != nil {
		return Command{}, err
	}
	if err := s.Apply(ctx, "kube-system", fmt.Appendf(nil, `
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: %[1]s}]
`, name)); err != nil {
		return Command{}, err
	}
	kubeconfig, err := s.writeKubeconfig(ctx, part, "kube-system", name)
	if err != nil {
		return Command{}, err
	}
	command := Command{Name: name, Path: path, Args: []string{"--kubeconfig=" + kubeconfig}}
	if part == Scheduler && s.opts.SchedulerConfig != nil {
		config := &configv1.KubeSchedulerConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: configv1.SchemeGroupVersion.String(), Kind: "KubeSchedulerConfiguration"}}
		config.ClientConnection.Kubeconfig = kubeconfig
		s.opts.SchedulerConfig(config)
		data, err := yaml.Marshal(config)
		if err != nil {
			return Command{}, err
		}
		command.Args = append(command.Args, "--config=scheduler.yaml")
		return command, s.writeState("scheduler.yaml", data)
	}
	return command, nil
}

// writeKubeconfig gives a daemon the identity of its ServiceAccount.
func (s *Sandbox) writeKubeconfig(ctx context.Context, part Part, namespace, account string) (string, error) {
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](year)}}
	token, err := s.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	server, err := s.serverFor(part)
	if err != nil {
		return "", err
	}
	data, err := s.kubeconfig(server, token.Status.Token)
	if err != nil {
		return "", err
	}
	name := daemonNames[part] + ".kubeconfig"
	return filepath.Join(s.state, name), s.writeState(name, data)
}
