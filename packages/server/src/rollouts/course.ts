import type { RolloutSettings } from '@trueup/language/site/rollout-settings';
import type { Host } from '../model/host.ts';
import type { Participant, RolloutRecord } from '../model/rollout.ts';
import type { Tx } from '../store/store.ts';
import type { ChangeRepositories } from './record-change.ts';
import type { Undo } from './steps/advance.ts';
import type { Health, Missing } from './steps/health.ts';
import type { Proofs } from './steps/proof.ts';

export type OpenRecord = RolloutRecord & { settings: RolloutSettings };

/** A rollout, as `advance` has judged it. */
export interface Standing {
  rollout: OpenRecord;
  participants: Participant[];
  proofs: Proofs;
}

/** One move of a rollout, in the write that stores it. A course may change `rollout`, which is saved afterwards. */
export interface Turn<Write = Tx<ChangeRepositories>> extends Standing {
  tx: Write;
}

/** What differs between the kinds of rollout. The driver and `advance` do the rest, in the same way for all. */
export interface Course<Write = Tx<ChangeRepositories>> {
  /** What it takes out, as the subject of a sentence: "Revision 7". */
  subject(rollout: RolloutRecord): string;
  /** Between steps: the participants as they are now, and the policies that can't go yet. */
  refresh(rollout: OpenRecord, stored: Participant[]): Promise<{ participants: Participant[]; awaiting: Set<string> }>;
  /** `enforces` says whether a digest's policy changes the machine. */
  healthOf(host: Host, rollout: RolloutRecord, participant: Participant, enforces: (digest: string) => boolean): Health;
  /** Before these hosts pass their step: by host, the changes that turn out to change nothing there. */
  untriedOn?(rollout: RolloutRecord, passing: Participant[]): Promise<Map<string, Missing[]>>;
  /** Gives these hosts their changes that are `taken`. */
  move(turn: Turn<Write>, moving: Participant[]): Promise<void>;
  /** Lets the whole namespace rely on what is proven so far. A canary that awaits its promotion doesn't count yet. */
  shareProofs?(turn: Turn<Write>): Promise<void>;
  complete(turn: Turn<Write>): Promise<void>;
  /** Asked before `fail`, since it may compile, which a write must not wait for. */
  undoOf?(standing: Standing): Promise<Undo | undefined>;
  fail(turn: Turn<Write>, reason: string, undo?: Undo): Promise<void>;
}
