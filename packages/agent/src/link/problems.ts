import { limits } from '@trueup/shared/limits';
import type { AgentReport } from '@trueup/shared/protocol/report';

export type Problem = AgentReport['problems'][number];

/** The most that a report may list. */
const problemsPerReport = 50;

/** The agent's problems outside the engine, such as unreadable facts. It keeps the latest one for each topic. */
export class Problems {
  readonly #byTopic = new Map<string, Problem>();
  readonly #listeners: (() => void)[] = [];

  set(topic: string, problem: Problem | undefined): void {
    if (problem) this.#byTopic.set(topic, { ...problem, message: problem.message.slice(0, limits.messageChars) });
    else if (!this.#byTopic.delete(topic)) return;
    for (const listener of this.#listeners) listener();
  }

  addedTo(report: AgentReport): AgentReport {
    if (this.#byTopic.size === 0) return report;
    return { ...report, problems: [...this.#byTopic.values(), ...report.problems].slice(0, problemsPerReport) };
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }
}
