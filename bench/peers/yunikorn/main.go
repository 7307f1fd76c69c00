// Command yunikorn runs one workload file on yunikorn-core and prints the measurement as a JSON line.
package main

import (
	"encoding/json"
	"log"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/apache/yunikorn-core/pkg/common/configs"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: yunikorn WORKLOAD.json")
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400)
	}
	w := readWorkload(os.Args[1])
	// The event system reads its switch at start-up, before the registration that also carries it.
	configs.SetConfigMap(serviceSettings)

	warm := startCluster(w.warmUp())
	measure(warm)
	warm.stop()

	r := measure(startCluster(w))
	r.PeakMiB, r.Version = peakMiB(), version()
	check(json.NewEncoder(os.Stdout).Encode(r))
}

func measure(c *cluster) result {
	runtime.GC()
	burst := c.burst()
	if c.RoundTrips == 0 {
		return burst
	}
	runtime.GC()
	return c.roundTrips()
}

func version() string {
	info, _ := debug.ReadBuildInfo()
	for _, module := range info.Deps {
		if module.Path == "github.com/apache/yunikorn-core" {
			return "yunikorn-core " + module.Version + ", " + runtime.Version()
		}
	}
	return "unknown"
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
