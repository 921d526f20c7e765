package main

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"
)

// echoThrough connects through a proxy to a server that sends back what it gets.
func echoThrough(t *testing.T, p *proxy) net.Conn {
	t.Helper()
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	back, front := listen(), listen()
	go func() {
		conn, err := back.Accept()
		if err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	p.server = back.Addr().String()
	go func() { _ = p.serve(front) }()
	conn, err := net.Dial("tcp", front.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestBytesComeLateAndInOrder(t *testing.T) {
	const delay = 50 * time.Millisecond
	conn := echoThrough(t, &proxy{delay: delay})
	sent, got := make([]byte, 8*readSize), make([]byte, 8*readSize)
	_, _ = rand.Read(sent)
	began := time.Now()
	go func() { _, _ = conn.Write(sent) }()
	if _, err := io.ReadFull(conn, got[:1]); err != nil {
		t.Fatal(err)
	}
	if took := time.Since(began); took < delay {
		t.Errorf("the first byte came after %s", took)
	}
	if _, err := io.ReadFull(conn, got[1:]); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("other bytes came back: %v", err)
	}
}

func TestCutBreaksAConnection(t *testing.T) {
	p := &proxy{}
	conn := echoThrough(t, p)
	if _, err := conn.Write([]byte{1}); err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	p.cut()
	if rest, err := io.ReadAll(conn); err != nil || len(rest) > 0 {
		t.Errorf("read %v, %v", rest, err)
	}
}
