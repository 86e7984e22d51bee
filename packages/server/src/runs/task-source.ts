import type { RenderedBody } from '@trueup/language/compile/compiler';
import type { Share } from '@trueup/language/site/rollout-settings';
import type { JsonObject } from '@trueup/shared/json';
import type { TaskWork } from '../model/run.ts';
import type { Revision } from '../store/revisions.ts';

/** What a task says of its runs. What it leaves out gets the default of a command. */
export interface TaskTerms {
  /** Checked, and with every default filled in. */
  params: JsonObject;
  /** Their ids, as they are written. */
  steps: string[];
  batch?: Share;
  maxFailed?: Share;
  spread?: string;
  drain: boolean;
  drainTimeoutMs?: number;
  timeoutMs?: number;
  waitOfflineMs?: number;
}

/** A task's steps for one host, or why it fails or is skipped without an order. Every token may read that reason. */
export type TaskBody = RenderedBody | { status: 'failed' | 'skipped'; message: string };

/** All that runs need to know of tasks. Neither method is called inside a write. */
export interface TaskSource {
  /** It throws if there is no such task, or the parameters don't fit. `revision` is undefined before the first apply. */
  terms(namespace: string, revision: Revision | undefined, task: string, params: JsonObject): Promise<TaskTerms>;
  /** By name, for hosts whose turn has come. A host that is left out has been removed or renamed. */
  render(namespace: string, work: TaskWork, hosts: string[]): Promise<Map<string, TaskBody>>;
}
