import { sha256 } from '@trueup/shared/digest';
import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import { manifestName } from '@trueup/shared/protocol/keys';
import type { ServerMessages } from '@trueup/shared/protocol/messages';
import type { Enforcer, FetchedPolicy } from '../engine/enforcer.ts';
import type { Connection } from './connection.ts';
import { fitPreview } from './fit-message.ts';
import { checkDistinct, checkPolicyName, parsePolicy } from './rendered-policy.ts';

function candidateOf({ namespace, policies, bodies }: ServerMessages['preview'], enforcer: Enforcer): FetchedPolicy[] {
  const sent = new Map(bodies.map((body) => [sha256(body), body]));
  const entries = policies.map((entry) => ({ ...entry, namespace }));
  checkDistinct(entries);
  return entries.map((entry) => {
    const body = sent.get(entry.digest);
    const policy = body === undefined ? enforcer.policy(entry.digest) : parsePolicy(body, entry);
    if (!policy) throw new Error(`The host's catalog changed meanwhile and lacks ${entry.policy}. Plan again.`);
    checkPolicyName(policy, entry);
    return { digest: entry.digest, body: body ?? JSON.stringify(policy), policy };
  });
}

/** Answers each of a plan's requests with a preview of the candidate catalog, or with a refusal. */
export class Previews {
  #running = 0;

  constructor(private readonly enforcer: Enforcer) {}

  async answer(message: ServerMessages['preview'], connection: Connection): Promise<void> {
    const { request, namespace, manifestsSince } = message;
    const name = { namespace, policy: manifestName };
    try {
      if (++this.#running > limits.previewsPerAgent) throw new Error('The host is busy with other previews.');
      const manifest = message.manifest === undefined ? undefined : parsePolicy(message.manifest, name);
      if (manifest) checkPolicyName(manifest, name);
      const candidate = candidateOf(message, this.enforcer);
      const preview = await this.enforcer.preview(namespace, candidate, { manifest, manifestsSince });
      const text = fitPreview({ type: 'previewed', request, preview });
      if (text === undefined) throw new Error('The host has more changes than fit in one message.');
      connection.sendText(text);
    } catch (error) {
      connection.refuse('preview-failed', messageOf(error), request);
    } finally {
      this.#running--;
    }
  }
}
