// Package optim updates Params from their gradients.
//
// [SGD], [AdamW] and [AdamW8bit] make an [Optimizer], as [New] does from a rule of your own.
// A training step is a frame of the scope:
//
//	opt := optim.AdamW(nn.Params(model), 3e-3, optim.WeightDecay(0.1))
//	err := s.Do(func() error {
//		defer opt.ZeroGrad()
//		if err := model.Loss(batch).Backward(); err != nil {
//			return err
//		}
//		return opt.Step(s)
//	})
//
// Call [ClipGradNorm] between the backward and the step, or [Optimizer.StepClipped] for both, and follow
// a [Cosine] schedule with [Optimizer.SetLR]. With no clipping, [Optimizer.Hook] updates each Param
// during the backward, so that the gradients never exist all at once.
//
// An update is one pass over a Param, and nothing here waits for the device.
// A bad setting panics with a *tensor.Error, which tensor.Run returns.
package optim
