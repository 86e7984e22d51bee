// A task is rendered as a policy is, with three differences. Its steps keep their written order, so `after` has nothing
// left to say. It may touch one thing twice, as when it stops a service and then starts it. And it is rendered once,
// before its first step, so nothing in it can wait for a value.
import { groupByEach } from '@trueup/shared/group-by';
import type { JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { withName } from '../render/evaluator.ts';
import { Expansion } from '../render/expansion.ts';
import type { Memo } from '../render/memo.ts';
import { type Piece, pieceOf } from '../render/piece.ts';
import type { RenderContext } from '../render/render-resource.ts';
import { CompileError, partOf, type TracedScope } from '../render/traced.ts';
import { checkTaskParams } from '../schema/task-params.ts';
import { describeStepOrder } from '../site/order-cycle.ts';
import type { Task } from '../site/site.ts';
import { printable, quote } from '../site/wording.ts';
import { describeFailure, nameQuestion } from '../templates/scope.ts';
import { type BodyContext, writeBody } from './body.ts';
import type { CompiledTask } from './compiler.ts';
import { PossibleNames } from './linker.ts';

type TaskContext = RenderContext & BodyContext & { memo: Memo };

/** A second step with the same id is `service:nginx (2)`. */
function distinctIds(pieces: Piece[]): string[] {
  const taken = new Set(pieces.map(({ id }) => id));
  const counts = new Map<string, number>();
  return pieces.map(({ id }) => {
    let count = (counts.get(id) ?? 0) + 1;
    while (count > 1 && taken.has(`${id} (${count})`)) count++;
    counts.set(id, count);
    return count === 1 ? id : `${id} (${count})`;
  });
}

function linkedSteps(pieces: Piece[], omitted: PossibleNames): Piece[] {
  const ids = distinctIds(pieces);
  const byName = groupByEach([...pieces.keys()], (index) => pieces[index]?.names ?? []);
  return pieces.map((piece, index) => {
    const reached = (key: 'after' | 'notify', name: string): number[] => {
      const others = (byName.get(name) ?? []).filter((other) => other !== index);
      const inOrder = others.filter((other) => (key === 'after' ? other < index : other > index));
      if (inOrder.length > 0 || omitted.has(name)) return inOrder;
      if (others.length > 0) throw new CompileError(piece.place, describeStepOrder(key, name));
      // A module that policies use too may come after something of theirs.
      if (key === 'after' || byName.has(name)) return [];
      const names = `"notify" of ${printable(piece.id)} names ${quote(name)}`;
      throw new CompileError(piece.place, `${names}, but no step of this task has that id or tag. Add that step.`);
    };
    for (const name of piece.after) reached('after', name);
    const notified = new Set(piece.notify.flatMap((name) => reached('notify', name)));
    const notify = [...notified].sort((a, b) => a - b).flatMap((other) => ids[other] ?? []);
    return pieceOf({ ...piece, id: ids[index] ?? piece.id, after: [], notify, tags: [], revert: false });
  });
}

function renderSteps(context: TaskContext, task: Task, host: TracedScope): Piece[] {
  const scope = context.evaluator.withVars(host, task.vars);
  const expansion = new Expansion(context, host);
  for (const step of task.resources) {
    expansion.add(step, scope, { after: [], notify: [], tags: [], sensitive: false, revert: false });
    if (expansion.pieces.length <= limits.taskSteps) continue;
    throw new CompileError(step.place, `With this, the task passes its limit of ${limits.taskSteps} steps.`);
  }
  for (const { id, place, waiting } of expansion.pieces) {
    if (!waiting) continue;
    const why = 'A task is rendered before its first step, so it sees only what is set by then.';
    throw new CompileError(place, `${printable(id)} can't be rendered. ${describeFailure(waiting)} ${why}`);
  }
  return linkedSteps(expansion.pieces, new PossibleNames(expansion.omitted, context.site));
}

/** Throws a `CompileError` if it can't be rendered for this host. */
export function renderTask(context: TaskContext, task: Task, given: JsonObject, host: TracedScope): CompiledTask {
  return context.memo.recall(
    task,
    withName(host, 'params', () => ({ value: given })),
    (recorder) => {
      // Asking for them makes the result depend on all of them, and so they are checked once for a whole fleet.
      recorder.ask(nameQuestion('params', []));
      const checked = checkTaskParams(task, given);
      if ('problems' in checked) throw new CompileError(task.place, checked.problems[0]?.message ?? '');
      const scope = withName(recorder, 'params', (path) => partOf({ value: checked.params }, path));
      const result = writeBody(context, { ...task, enforce: true }, renderSteps(context, task, scope));
      return { result, weight: result.rendered.body.length };
    },
  );
}
