package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// etcd listens on a socket in the programs' working directory, which only this user can enter. etcd has no other authentication here.
const (
	etcdSocket = "etcd:0"
	etcdURL    = "unix://" + etcdSocket
)

// ContextName is the context of every kubeconfig that a sandbox writes.
const ContextName = "headroom-sandbox"

// credentials are made afresh for each sandbox.
type credentials struct {
	cert, key  []byte // for the API server's address and loopback; cert includes its own CA
	adminToken string
}

func (s *Sandbox) writeState(name string, data []byte) error {
	return os.WriteFile(filepath.Join(s.state, name), data, 0o600)
}

func (s *Sandbox) writeCredentials(server net.IP) error {
	c := &s.credentials
	c.adminToken = rand.Text()
	var err error
	if c.cert, c.key, err = cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{server}, []string{"localhost"}); err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	return errors.Join(
		s.writeState("tls.crt", c.cert),
		s.writeState("tls.key", c.key),
		s.writeState("sa.key", signingKey),
		s.writeState("tokens.csv", []byte(c.adminToken+",admin,admin,system:masters\n")),
		s.writeState("audit.yaml", []byte(auditPolicy)),
	)
}

func (s *Sandbox) kubeconfig(server, token string) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{ContextName: {Server: server, CertificateAuthorityData: s.credentials.cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{ContextName: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{ContextName: {Cluster: ContextName, AuthInfo: ContextName}},
		CurrentContext: ContextName,
	})
}

func (s *Sandbox) runTool(name string, env []string, args ...string) error {
	path, err := Binary(name)
	if err == nil {
		_, err = s.run(Command{Name: name, Path: path, Args: args, Env: env})
	}
	return err
}

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	path, err := Binary("kube-apiserver")
	if err != nil {
		return err
	}
	if err := s.runTool("etcd", nil, "--data-dir=etcd-data", "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls=unix://etcd-peer:0"); err != nil {
		return err
	}
	address := s.opts.Address
	if address == nil {
		if address, err = FreeAddress(); err != nil {
			return err
		}
	}
	if err := s.writeCredentials(address.IP); err != nil {
		return err
	}
	if err := s.connect("https://" + address.String()); err != nil {
		return err
	}
	args, err := s.confineEgress()
	if err != nil {
		return err
	}
	args = append(args, s.apiServerArgs(address)...)
	if s.apiServer, err = s.spawn(Command{Name: "kube-apiserver", Path: path, Args: args, Env: s.opts.APIServerEnv}); err != nil {
		return err
	}
	s.OnStop(func() { s.apiServer.kill() })
	return s.awaitAPIServer(ctx)
}

func (s *Sandbox) apiServerArgs(address *net.TCPAddr) []string {
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + address.IP.String(), "--secure-port=" + strconv.Itoa(address.Port),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
		"--service-cluster-ip-range=172.30.0.0/16", "--allow-privileged",
		// OpenShift runs this plugin, and it demands permissions that plain Kubernetes does not.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--audit-policy-file=audit.yaml", "--audit-log-path=" + auditLog,
	}
	if !s.has(ControllerManager) {
		// These plugins wait for work of the controller manager.
		args = append(args, "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	}
	if s.opts.KeepHistory {
		args = append(args, "--etcd-compaction-interval=0")
	}
	if s.opts.PodGroups {
		args = append(args, "--runtime-config=scheduling.k8s.io/v1beta1=true")
	}
	return slices.Concat(args, s.featureGates(), s.opts.APIServerArgs)
}

// featureGates returns the flag that each program of the control plane needs, if any.
func (s *Sandbox) featureGates() []string {
	if s.opts.PodGroups {
		return []string{"--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true"}
	}
	return nil
}

func (s *Sandbox) connect(server string) error {
	data, err := s.kubeconfig(server, s.credentials.adminToken)
	if err != nil {
		return err
	}
	s.Kubeconfig = filepath.Join(s.state, "admin.kubeconfig")
	if err := os.WriteFile(s.Kubeconfig, data, 0o600); err != nil {
		return err
	}
	if s.Config, err = clientcmd.RESTConfigFromKubeConfig(data); err != nil {
		return err
	}
	s.Config.QPS, s.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	if s.Kube, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: Scheme})
	return err
}

func (s *Sandbox) awaitAPIServer(ctx context.Context) error {
	return s.Await(ctx, "the API server", startTimeout, func(ctx context.Context) error {
		return s.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// RestartAPIServer kills the API server and returns when a new one is ready on the same port.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	defer s.endOutage(time.Now())
	s.apiServer.kill()
	p, err := s.spawn(s.apiServer.Command)
	if err != nil {
		return err
	}
	s.apiServer = p
	return s.awaitAPIServer(ctx)
}

func (s *Sandbox) createNamespaces(ctx context.Context) error {
	return s.CreateNamespace(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: MachineNamespace}})
}

// CreateNamespace creates a namespace that admits pods at once, without waiting for a controller to add its ServiceAccount.
func (s *Sandbox) CreateNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	if err := s.Client.Create(ctx, namespace); err != nil {
		return fmt.Errorf("creating a namespace: %w", err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "default"}}
	return client.IgnoreAlreadyExists(s.Client.Create(ctx, account))
}

func (s *Sandbox) startControllerManager(context.Context) error {
	args := []string{
		"--kubeconfig=" + s.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=1000",
		"--service-account-private-key-file=sa.key", "--root-ca-file=tls.crt", "--flex-volume-plugin-dir=flex",
		"--horizontal-pod-autoscaler-sync-period=3s",
		// KWOK sends no heartbeats. Tests fail nodes through the cloud.
		"--node-monitor-period=1s", "--node-monitor-grace-period=8760h", "--node-startup-grace-period=8760h",
	}
	return s.runTool("kube-controller-manager", nil, slices.Concat(args, s.featureGates(), s.opts.ControllerManagerArgs)...)
}

func (s *Sandbox) awaitControllerManager(ctx context.Context) error {
	return s.Await(ctx, "the controller manager", startTimeout, func(ctx context.Context) error {
		return s.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "default"}, &corev1.ServiceAccount{})
	})
}

// StartKubeScheduler starts the default scheduler in a sandbox that began without it.
func (s *Sandbox) StartKubeScheduler(context.Context) error {
	return s.runTool("kube-scheduler", s.opts.KubeSchedulerEnv, append(s.featureGates(),
		"--kubeconfig="+s.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000")...)
}
