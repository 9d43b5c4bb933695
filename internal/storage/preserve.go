package storage

// PreserveClaims makes now the copies that a write to v would make, so that the write needs no memory.
func (s *Session) PreserveClaims(v View) error {
	_, err := s.preserveClaims([]Operand{{View: v, Writes: true}})
	return err
}
