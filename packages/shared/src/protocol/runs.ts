// A run happens once. The server gives a host a `RunOrder` when its turn has come, and the host answers with `RunReport`s.
// A one-off command is an order with one `exec` step, so commands and tasks take the same path.
import Type, { type Static } from 'typebox';
import { limits } from '../limits.ts';
import { Count, Digest, Id, Message, Name, ResourceId, Time } from './scalars.ts';

export const RunOrder = Type.Object({
  run: Id,
  /** Absent for a one-off command. */
  task: Type.Optional(Name),
  /** A `RenderedPolicy` as JSON text, whose resources are the steps in their written order. */
  body: Type.String(),
  digest: Digest,
  /** By the server's clock. A host that has not begun by then never does. */
  startBy: Time,
  /** No order of this run can begin after this, so the host remembers the run's id until then. */
  expiresAt: Time,
  /** How long all the steps may take together. */
  timeoutMs: Count,
});
export type RunOrder = Static<typeof RunOrder>;

/** With a notice where the middle was left out. */
const Output = Type.String({ maxLength: limits.runOutputChars });

export const StepReport = Type.Object({
  resource: ResourceId,
  /** `unchanged`: the machine was as the step says already, or its guard said no. `skipped`: an earlier step ended the run. */
  status: Type.Enum(['running', 'changed', 'unchanged', 'failed', 'timed-out', 'unknown', 'skipped', 'cancelled']),
  message: Type.Optional(Message),
  diff: Type.Optional(Output),
});
export type StepReport = Static<typeof StepReport>;

export const RunReport = Type.Object({
  run: Id,
  /** Every status but `running` is final. `skipped`: a hold kept it from beginning. `unknown`: a crash interrupted a step. */
  status: Type.Enum(['running', 'succeeded', 'failed', 'timed-out', 'unknown', 'skipped', 'expired', 'cancelled']),
  message: Type.Optional(Message),
  /** Of the last command that ran. Absent if none did, or a signal ended it. */
  exitCode: Type.Optional(Type.Integer({ minimum: 0, maximum: 255 })),
  /** Of all its commands, in order. */
  stdout: Output,
  stderr: Output,
  steps: Type.Array(StepReport, { maxItems: limits.taskSteps }),
});
export type RunReport = Static<typeof RunReport>;
