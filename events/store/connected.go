package store

// Connected reports whether the connection to NATS is up. It asks the server nothing.
func (s *Store) Connected() bool { return s.conn.IsConnected() }
