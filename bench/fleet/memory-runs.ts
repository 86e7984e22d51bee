import { randomUUID } from 'node:crypto';
import type { Runs } from '@trueup/agent/engine/enforcer';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';

/** The runs of a machine in memory. It knows one command, `echo` with a list of arguments, and starts no process. */
export class MemoryRuns implements Runs {
  /** How often it has run a command. */
  started = 0;
  readonly #journalId = randomUUID().replaceAll('-', '');
  readonly #results = new Map<string, RunReport>();

  constructor(private readonly changed: () => void) {}

  async journalId(): Promise<string> {
    return this.#journalId;
  }

  held(): string[] {
    return [...this.#results.keys()];
  }

  async take({ run }: RunOrder, { resources: [step] }: RenderedPolicy): Promise<void> {
    const [program, ...words] = [step?.spec.command].flat();
    if (!step || program !== 'echo') throw new Error('It only runs echo.');
    this.started++;
    const steps = [{ resource: step.id, status: 'changed' as const }];
    this.#keep({ run, status: 'succeeded', exitCode: 0, stdout: `${words.join(' ')}\n`, stderr: '', steps });
  }

  refuse({ run }: RunOrder, message: string): void {
    this.#keep({ run, status: 'failed', message, stdout: '', stderr: '', steps: [] });
  }

  results(): RunReport[] {
    return [...this.#results.values()];
  }

  acknowledge(run: string): void {
    this.#results.delete(run);
  }

  progress = (): RunReport[] => [];
  cancel(): void {}

  #keep(report: RunReport): void {
    this.#results.set(report.run, report);
    this.changed();
  }
}
