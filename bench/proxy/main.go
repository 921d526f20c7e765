package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

func main() {
	p := &proxy{}
	listen := flag.String("listen", "", "`HOST:PORT` that clients connect to (required)")
	flag.StringVar(&p.server, "server", "", "`HOST:PORT` that they reach (required)")
	flag.DurationVar(&p.delay, "delay", 0, "time added to each round trip")
	flag.Parse()
	if *listen == "" || p.server == "" {
		log.Fatal("give -listen and -server")
	}
	// A second thread would spin, on a core that the contender could use.
	runtime.GOMAXPROCS(1)
	cuts := make(chan os.Signal, 1)
	signal.Notify(cuts, syscall.SIGUSR1)
	go func() {
		for range cuts {
			p.cut()
		}
	}()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(p.serve(listener))
}
