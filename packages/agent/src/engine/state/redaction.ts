import { constants } from 'node:os';
import { limits } from '@trueup/shared/limits';
import { withoutProxyPassword } from '../../host/host-proxy.ts';
import type { Journal, Table } from '../../journal/journal.ts';
import { pathsIn, type Step } from '../plan/step.ts';
import type { StepIndex } from '../plan/step-index.ts';
import { shorten } from './shorten.ts';

const hidden = 'The details are hidden, because they may show a secret.';

/** What the journal marks as having had a secret: the step's id and its files. Paths start with a slash, and ids never do. */
const marksOf = ({ id, path, foundWatches }: Step): string[] => [
  id,
  ...(path === undefined ? [] : [path]),
  ...pathsIn(foundWatches),
];

/** The little that a failure can tell without repeating any text of a command or a file. */
function harmlessPart(message: string): string {
  const status = /^[^\n]*?\bexited with status (\d{1,3})\b/.exec(message)?.[1];
  if (status) return `A command exited with status ${status}.`;
  if (/^[^\n]*passed its timeout/.test(message)) return 'A command passed its timeout.';
  const code = message.match(/\bE[A-Z]{2,12}\b/g)?.find((word) => word in constants.errno);
  return code ? `It failed with ${code}.` : 'It failed.';
}

/**
 * Every text from a provider passes through here before it is logged, journalled or reported. A secret stays on the
 * machine after its resource stops being sensitive, so the journal remembers where one has been.
 */
export class Redaction {
  readonly #marks: Table<true>;
  readonly #inUse = new Set<string>();

  constructor(journal: Journal) {
    this.#marks = journal.table('secretive');
  }

  follow(steps: readonly Step[]): void {
    this.#inUse.clear();
    for (const step of steps) this.mark(step);
    if (this.#marks.rows.size <= this.#inUse.size + limits.rememberedSecretPaths) return;
    const wanted = new Set(steps.flatMap(marksOf));
    const unused = [...this.#marks.rows.keys()].filter((mark) => !wanted.has(mark));
    for (const mark of unused.slice(0, -limits.rememberedSecretPaths)) this.#marks.delete(mark);
  }

  mark(step: Step): void {
    if (!step.resource.sensitive) return;
    for (const mark of marksOf(step)) {
      this.#inUse.add(mark);
      this.#marks.set(mark, true);
    }
  }

  hides(step: Step): boolean {
    if (step.resource.sensitive) return true;
    return this.#marks.rows.size > 0 && marksOf(step).some((mark) => this.#marks.get(mark));
  }

  /** `hides`, as it would be if these steps were in the plan too. */
  hidesBeside(steps: readonly Step[]): (step: Step) => boolean {
    const marks = new Set(steps.filter((step) => step.resource.sensitive).flatMap(marksOf));
    return (step) => this.hides(step) || marksOf(step).some((mark) => marks.has(mark));
  }

  /** The machine is as the step declares, so the secret that it replaced is gone. */
  converged(step: Step, live: StepIndex): void {
    if (this.#marks.rows.size === 0 || step.revert) return;
    // Marks go by id, and the secret may have been that of another namespace's resource of this id.
    if (step.scope !== '' && !live.withId(step.id).every(({ hasConverged }) => hasConverged)) return;
    for (const mark of step.provider?.overwrites(step.resource.spec) ? marksOf(step) : [step.id]) {
      if (!this.#inUse.has(mark)) this.#marks.delete(mark);
    }
  }

  diff(step: Step, diff: string, hide = this.hides(step)): string {
    return hide ? '' : shorten(withoutProxyPassword(diff), limits.diffChars);
  }

  output(step: Step, message: string | undefined): string | undefined {
    return !message || this.hides(step) ? undefined : shorten(withoutProxyPassword(message), limits.messageChars);
  }

  failure(step: Step, { message, harmless }: { message: string; harmless?: string }, hide = this.hides(step)): string {
    return shorten(
      hide ? `${harmless ?? harmlessPart(message)} ${hidden}` : withoutProxyPassword(message),
      limits.messageChars,
    );
  }
}
