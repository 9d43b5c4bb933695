package kernel

// In these methods x takes the type of v, as by Builder.Number: with an integer it must be whole.

// AddScalar returns v + x.
func (v Value) AddScalar(x float64) Value { return v.Add(v.number(x)) }

// SubScalar returns v - x.
func (v Value) SubScalar(x float64) Value { return v.Sub(v.number(x)) }

// MulScalar returns v·x.
func (v Value) MulScalar(x float64) Value { return v.Mul(v.number(x)) }

// DivScalar returns v/x.
func (v Value) DivScalar(x float64) Value { return v.Div(v.number(x)) }

// PowScalar returns v to the power x.
func (v Value) PowScalar(x float64) Value { return v.Pow(v.number(x)) }

// ModScalar returns the remainder of v/x, with the sign of v.
func (v Value) ModScalar(x float64) Value { return v.Mod(v.number(x)) }

// MaximumScalar returns the larger of v and x.
func (v Value) MaximumScalar(x float64) Value { return v.Maximum(v.number(x)) }

// MinimumScalar returns the smaller of v and x.
func (v Value) MinimumScalar(x float64) Value { return v.Minimum(v.number(x)) }

// EqScalar returns the bool v = x.
func (v Value) EqScalar(x float64) Value { return v.Eq(v.number(x)) }

// NeScalar returns the bool v ≠ x.
func (v Value) NeScalar(x float64) Value { return v.Ne(v.number(x)) }

// LtScalar returns the bool v < x.
func (v Value) LtScalar(x float64) Value { return v.Lt(v.number(x)) }

// LeScalar returns the bool v ≤ x.
func (v Value) LeScalar(x float64) Value { return v.Le(v.number(x)) }

// GtScalar returns the bool v > x.
func (v Value) GtScalar(x float64) Value { return v.Gt(v.number(x)) }

// GeScalar returns the bool v ≥ x.
func (v Value) GeScalar(x float64) Value { return v.Ge(v.number(x)) }
