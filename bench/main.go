// Command bench measures itx beside its peers, back to back, on loopback servers that it starts.
//
//	make bench ARGS='-rows append-many,live'
//
// With -binaries it compares builds of itx with each other, and starts no peer.
//
//	make bench ARGS='-rows orders -binaries bin/before,bin/after'
package main

import (
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/itx/itx/internal/testing/topology"
)

// A row is one piece of work, as itx and a peer do it.
type row struct {
	key, peerName string
	// cost is the unit of figures of which less is better. Without it they are rates.
	cost      string
	itx, peer side
}

// A side starts what it needs, and returns the function that takes one measurement.
type side func(*stage) func() float64

var rows = []row{
	{key: "append-many", peerName: "JetStream, sync always", itx: appendSDK(topology.Single, callers), peer: appendJetStream},
	{key: "append-one", peerName: "Redis, fsync always", itx: appendSDK(topology.Single, 1), peer: appendRedis},
	{key: "append-rest", peerName: "workerd, SQLite objects", itx: appendREST, peer: fasterMode(appendWorkerd)},
	{key: "tail", peerName: "JetStream, sync always", cost: "ms", itx: tailSDK, peer: tailJetStream},
	{key: "replay", peerName: "JetStream", itx: replaySDK, peer: replayJetStream},
	{key: "live", peerName: "Cap'n Web relay on Node", itx: liveSDK(1), peer: liveCapnWeb},
	{key: "live-nats", peerName: "NATS request and reply", itx: liveSDK(1), peer: liveNATS},
	{key: "dispatch", peerName: "itx with 10 entries, against 10,000", itx: liveSDK(10_000), peer: liveSDK(10)},
	{key: "durable-64", peerName: "Restate, ten ctx.run steps", itx: scriptREST(callers, tenSteps), peer: durableRestate(callers)},
	{key: "durable-1", peerName: "Restate, ten ctx.run steps", itx: scriptREST(1, tenSteps), peer: durableRestate(1)},
	{key: "durable-workerd", peerName: "workerd Worker Loader", itx: scriptREST(callers, tenSteps), peer: scriptWorkerd(callers, tenSteps)},
	{key: "script-1", peerName: "workerd Worker Loader", itx: scriptREST(1, callBack), peer: scriptWorkerd(1, callBack)},
	{key: "script-64", peerName: "workerd Worker Loader", itx: scriptREST(callers, callBack), peer: scriptWorkerd(callers, callBack)},
	{key: "script-ts", peerName: "workerd, given JavaScript", itx: scriptREST(callers, "const n: number = 1; "+callBack), peer: scriptWorkerd(callers, "const n = 1; "+callBack)},
	{key: "compute", peerName: "workerd Worker Loader", itx: scriptREST(1, compute), peer: scriptWorkerd(1, compute)},
	{key: "fan-out", peerName: "workerd Worker Loader", itx: scriptREST(16, fanOut), peer: scriptWorkerd(16, fanOut)},
	{key: "csv", peerName: "workerd Worker Loader", itx: scriptREST(16, csv), peer: scriptWorkerd(16, csv)},
	{key: "orders", peerName: "workerd Worker Loader", itx: scriptREST(1, orders), peer: scriptWorkerd(1, orders)},
	{key: "worker-large", peerName: "workerd Worker Loader", itx: largeEcho(itxHost), peer: fasterMode(largeEcho(workerdHost))},
	{key: "worker", peerName: "workerd Worker Loader", itx: warmWorker(itxHost), peer: fasterMode(warmWorker(workerdHost))},
	{key: "counter", peerName: "workerd facets", itx: counters(itxHost), peer: fasterMode(counters(workerdHost))},
	{key: "worker-memory", peerName: "workerd Worker Loader", cost: "MiB", itx: idleMemory(itxHost), peer: idleMemory(workerdHost)},
	{key: "egress", peerName: "httputil.ReverseProxy", itx: egressSDK, peer: egressProxy},
	{key: "openapi-mount", peerName: "kin-openapi's loader alone", cost: "ms", itx: mountGitHub, peer: loadGitHub},
	{key: "openapi-search", peerName: "itx with nothing mounted", cost: "ms", itx: searchGitHub(true), peer: searchGitHub(false)},
	{key: "append-sql", peerName: "one INSERT for each event", itx: appendSDK(topology.Replicas, callers), peer: appendPostgres},
}

// reports have no peer, and print tables of their own.
var reports = map[string]func(*stage){"agents": reportAgents, "doors": reportDoors, "idle": reportIdle, "overload": reportOverload, "runs": reportRuns, "soak": reportSoak}

func main() {
	only := flag.String("rows", "", "the rows to measure, with commas between; all by default")
	report := flag.String("report", "", "in place of the rows: agents, doors, idle, overload, runs or soak")
	length := flag.Duration("time", 3*time.Second, "the length of each measurement")
	runs := flag.Int("runs", 3, "the measurements of each side, whose median counts")
	binaries := flag.String("binaries", "", "builds of itx to compare with each other, with commas between")
	serve := flag.String("serve", "", "be the server that a row needs, at this address")
	upstream := flag.String("upstream", "", "with -serve, be a reverse proxy for this URL")
	flag.Parse()
	if *serve != "" {
		log.Fatal(serveHTTP(*serve, *upstream))
	}
	if *report != "" {
		if reports[*report] == nil {
			log.Fatalf("there is no report %q", *report)
		}
		s := newStage(*length, 30*time.Minute)
		defer s.clear()
		reports[*report](s)
		return
	}
	chosen := slices.DeleteFunc(rows, func(r row) bool { return *only != "" && !slices.Contains(strings.Split(*only, ","), r.key) })
	if *binaries != "" {
		fmt.Println("| row | binary | figure | against the first | CPU time of an operation | against the first |\n|---|---|---|---|---|---|")
		for _, r := range chosen {
			r.compare(strings.Split(*binaries, ","), *length, max(*runs, 1))
		}
		return
	}
	fmt.Println("| row | itx | peer | ratio | the peer |\n|---|---|---|---|---|")
	for _, r := range chosen {
		fmt.Println(r.measure(*length, max(*runs, 1)))
	}
}

// compare prints itx's side of the row for each binary, measured in turn. The CPU time is that of the
// servers and their children, and unlike a rate it changes little on a busy machine.
func (r row) compare(binaries []string, length time.Duration, runs int) {
	type build struct {
		stage        *stage
		measure      func() float64
		figures, cpu []float64
	}
	builds := make([]*build, len(binaries))
	for i, binary := range binaries {
		s := newStage(length, 10*time.Minute+2*time.Duration(runs*len(binaries))*length)
		defer s.clear()
		s.binary = must(filepath.Abs(binary))
		builds[i] = &build{stage: s, measure: r.itx(s)}
	}
	for range runs {
		for _, b := range builds {
			b.figures = append(b.figures, b.measure())
			b.cpu = append(b.cpu, b.stage.cpuPerOperation)
		}
	}
	for i, b := range builds {
		figure, cpu := median(b.figures), "|"
		if seconds := median(b.cpu); seconds > 0 {
			cpu = fmt.Sprintf("%.1f µs | %.2fx", seconds*1e6, seconds/median(builds[0].cpu))
		}
		fmt.Printf("| %s | %s | %s | %.2fx | %s |\n", r.key, binaries[i], r.format(figure), figure/median(builds[0].figures), cpu)
	}
}

func (r row) format(figure float64) string {
	if r.cost != "" {
		return fmt.Sprintf("%.2f %s", figure, r.cost)
	}
	return fmt.Sprintf("%.0f/s", figure)
}

func (r row) measure(length time.Duration, runs int) string {
	s := newStage(length, 10*time.Minute+4*time.Duration(runs)*length)
	defer s.clear()
	sides, figures := [2]func() float64{r.itx(s), r.peer(s)}, [2][]float64{}
	for range runs {
		for i, measure := range sides {
			figures[i] = append(figures[i], measure())
		}
	}
	itx, peer := median(figures[0]), median(figures[1])
	ratio := itx / peer
	if r.cost != "" {
		ratio = peer / itx
	}
	return fmt.Sprintf("| %s | %s | %s | %.2fx | %s |", r.key, r.format(itx), r.format(peer), ratio, r.peerName)
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return figures[len(figures)/2]
}
