package graph

import (
	"slices"
	"strings"
	"testing"
)

// named is a graph whose nodes are known by their Op.
type named struct {
	Graph[string]
	nodes map[string]*Node[string]
	freed []string
}

// build makes nodes from lines such as "c a b": c, with inputs a and b. An unknown input leads nowhere.
func build(lines ...string) *named {
	g := &named{nodes: map[string]*Node[string]{}}
	g.Free = func(n *Node[string]) { g.freed = append(g.freed, n.Op) }
	for _, line := range lines {
		names, n := strings.Fields(line), g.NewNode()
		for _, input := range names[1:] {
			n.AddInput(Edge[string]{Node: g.nodes[input]})
		}
		n.Op, g.nodes[names[0]] = names[0], n
	}
	return g
}

func (g *named) plan(root string, targets ...string) string {
	var names []string
	for _, n := range g.Plan(nil, g.nodes[root], 0, func(n *Node[string]) bool { return slices.Contains(targets, n.Op) }) {
		names = append(names, n.Op)
	}
	return strings.Join(names, " ")
}

func TestPlanRunsLaterNodesFirstAndALeafAfterItsLastUser(t *testing.T) {
	g := build("x", "v", "w", "a x v", "b a w", "side a", "c b w none", "d c a")
	for _, c := range []struct{ root, targets, want string }{
		{"d", "x v w", "d c b w a v x"},
		{"d", "w", "d c b w"},
		{"d", "a", "d c b a"},
		{"d", "side", ""},
		{"side", "x w", "side a x"},
		{"x", "x", "x"},
	} {
		if got := g.plan(c.root, strings.Fields(c.targets)...); got != c.want {
			t.Errorf("from %s to %s: got %q, want %q", c.root, c.targets, got, c.want)
		}
	}
}

func TestNeededFollowsTheLatestPlan(t *testing.T) {
	g := build("x", "w", "y x w none")
	for target, want := range map[string][]bool{"x": {true, false, false}, "w": {false, true, false}, "y": {false, false, false}} {
		g.plan("y", target)
		y := g.nodes["y"]
		if !slices.Equal(needs(y), want) || y.FeedsTarget() != (target != "y") {
			t.Errorf("with target %s, the needed inputs are not %v", target, want)
		}
	}
}

func TestReleaseFreesEachNodeOnceWithItsLastReference(t *testing.T) {
	g := build("x", "a x x", "b a", "c a b")
	for _, step := range []struct{ release, freed string }{{"x", ""}, {"a", ""}, {"c", "c"}, {"none", "c"}, {"b", "c b a x"}} {
		if g.Release(g.nodes[step.release]); strings.Join(g.freed, " ") != step.freed {
			t.Fatalf("after releasing %s, %q are freed, want %q", step.release, g.freed, step.freed)
		}
	}
}

func TestFreeMayReleaseOtherNodes(t *testing.T) {
	g := build("x", "y", "held y", "a x")
	note := g.Free
	g.Free = func(n *Node[string]) {
		if note(n); n.Op == "a" {
			g.Release(g.nodes["held"])
		}
	}
	for _, name := range []string{"x", "y", "a"} {
		g.Release(g.nodes[name])
	}
	if got := strings.Join(g.freed, " "); got != "a held y x" {
		t.Errorf("freed %q", got)
	}
}

func needs(n *Node[string]) (wanted []bool) {
	for i := range n.Inputs {
		wanted = append(wanted, n.Needs(i))
	}
	return wanted
}
