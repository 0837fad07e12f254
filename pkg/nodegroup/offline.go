package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// adopt makes up a member for each node that has no Machine but shows which set it is from: by
// the annotations and labels that controllers leave on it, or else by its name.
func (p *pass) adopt(pools []apiPool) {
	linked := map[*node]bool{}
	for _, m := range p.members {
		linked[p.nodeOf(m)] = true
	}
	bySet := map[string][]apiPool{}
	for _, pool := range pools {
		bySet[pool.Ref.Name] = append(bySet[pool.Ref.Name], pool)
		for set := range pool.Sets {
			if set != pool.Ref.Name {
				bySet[set] = append(bySet[set], pool)
			}
		}
	}
	p.adopted = map[*Pool][]*member{}
	for _, name := range slices.Sorted(maps.Keys(p.nodes)) {
		if n := p.nodes[name]; n.object != nil && !linked[n] {
			p.adoptNode(n, bySet)
		}
	}
}

func (p *pass) adoptNode(n *node, bySet map[string][]apiPool) {
	for api := range p.apis {
		machine, set := p.apis[api].Claim(n.object)
		name := cmp.Or(machine.Name, n.object.Name)
		// A machine is named as its set with a suffix, and a deployment's set as the deployment with one.
		for depth, candidate := range []string{set, withoutSuffix(name), withoutSuffix(cmp.Or(set, withoutSuffix(name)))} {
			i := slices.IndexFunc(bySet[candidate], func(pool apiPool) bool {
				return pool.api == api && cmp.Or(machine.Namespace, pool.Ref.Namespace) == pool.Ref.Namespace &&
					(depth < 2 || pool.Ref.Kind == "MachineDeployment")
			})
			if i < 0 {
				continue
			}
			pool := bySet[candidate][i]
			p.adopted[pool.Pool] = append(p.adopted[pool.Pool], &member{api: api, Member: &Member{
				Namespace: pool.Ref.Namespace, Name: name, Set: candidate, Node: n.object.Name, Created: n.object.CreationTimestamp.Time,
			}})
			return
		}
	}
}

func withoutSuffix(name string) string { return name[:max(0, strings.LastIndexByte(name, '-'))] }
