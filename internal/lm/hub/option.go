package hub

// An Option changes a client. It is opaque, so that the public packages can hand it on.
type Option struct{ apply func(*Client) }

// NewOption returns the option that calls apply.
func NewOption(apply func(*Client)) Option { return Option{apply} }

// With returns the client of [FromEnv], changed by options.
func With(options ...Option) *Client {
	c := FromEnv()
	for _, o := range options {
		if o.apply != nil {
			o.apply(c)
		}
	}
	return c
}
