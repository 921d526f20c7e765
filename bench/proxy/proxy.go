package main

import (
	"bytes"
	"io"
	"log"
	"net"
	"sync"
	"time"
)

const (
	readSize = 256 << 10
	// mostHeld bounds the reads that wait on one connection. It is far more than a server can send within a delay.
	mostHeld = 4096
)

type proxy struct {
	server  string
	delay   time.Duration
	clients sync.Map // whose keys are each a net.Conn
}

// segment is what one read gave.
type segment struct {
	data []byte
	due  time.Time
}

func (p *proxy) serve(listener net.Listener) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go p.relay(client)
	}
}

func (p *proxy) cut() {
	for client := range p.clients.Range {
		client.(net.Conn).Close()
	}
}

// relay lasts until either side closes.
func (p *proxy) relay(client net.Conn) {
	p.clients.Store(client, nil)
	defer p.clients.Delete(client)
	defer client.Close()
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Any error means that a side has gone.
	}()
	held := make(chan segment, mostHeld)
	go p.hold(server, held)
	for next := range held {
		time.Sleep(time.Until(next.due))
		_, _ = client.Write(next.data) // If the client has gone, the copy above ends the reads.
	}
}

// hold goes on reading while earlier segments wait, so that their delays overlap.
func (p *proxy) hold(server net.Conn, held chan<- segment) {
	defer close(held)
	buffer := make([]byte, readSize)
	for {
		size, err := server.Read(buffer)
		if err != nil {
			return
		}
		held <- segment{bytes.Clone(buffer[:size]), time.Now().Add(p.delay)}
	}
}
