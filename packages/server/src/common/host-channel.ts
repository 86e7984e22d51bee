import type { AgentMessages, ServerMessages } from '@trueup/shared/protocol/messages';

export type HostQuestion = Omit<ServerMessages['probe'], 'request'> | Omit<ServerMessages['preview'], 'request'>;

export type HostReply =
  | { answer: AgentMessages['alive'] | AgentMessages['previewed'] }
  | { failure: 'timeout' | 'disconnect' | 'refusal'; message: string };

/** Asks a connected host something, on whichever server it is. It never rejects. */
export interface HostChannel {
  ask(host: { name: string; server: string | null }, question: HostQuestion, timeoutMs: number): Promise<HostReply>;
}

/** A host that is busy converging still answers a probe well within this. */
export const probeTimeoutMs = 5000;
