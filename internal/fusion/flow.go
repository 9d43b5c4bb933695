package fusion

// unlimited is the capacity of an edge that must not be cut.
const unlimited int64 = 1 << 60

// network is a directed graph with capacities. Edges come in pairs: number i^1 is the reverse of number i.
type network struct {
	edges []edge
	from  [][]int // the edges that leave each vertex
}

type edge struct {
	to       int
	capacity int64
}

func newNetwork(vertices int) *network { return &network{from: make([][]int, vertices)} }

func (n *network) add(from, to int, capacity int64) {
	n.from[from], n.from[to] = append(n.from[from], len(n.edges)), append(n.from[to], len(n.edges)+1)
	n.edges = append(n.edges, edge{to, capacity}, edge{from, 0})
}

// minimumCut marks the vertices on the source's side of a minimum cut, by Edmonds and Karp's method.
func (n *network) minimumCut(source, sink int) (nearSource []bool) {
	for {
		reached, via := make([]bool, len(n.from)), make([]int, len(n.from))
		reached[source] = true
		for queue := []int{source}; len(queue) > 0; queue = queue[1:] {
			for _, i := range n.from[queue[0]] {
				if e := n.edges[i]; e.capacity > 0 && !reached[e.to] {
					reached[e.to], via[e.to], queue = true, i, append(queue, e.to)
				}
			}
		}
		if !reached[sink] {
			return reached
		}
		flow := unlimited
		for v := sink; v != source; v = n.edges[via[v]^1].to {
			flow = min(flow, n.edges[via[v]].capacity)
		}
		for v := sink; v != source; v = n.edges[via[v]^1].to {
			n.edges[via[v]].capacity -= flow
			n.edges[via[v]^1].capacity += flow
		}
	}
}
