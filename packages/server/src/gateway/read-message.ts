import { type Json, nestsBeyond } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { decodeMessage } from '@trueup/shared/protocol/decode';
import { type AgentMessage, agentMessages } from '@trueup/shared/protocol/messages';
import { Ajv } from 'ajv';
import { type Refused, refusal } from '../sessions/connections.ts';

const ajv = new Ajv({ strict: false });
const validators = new Map(Object.entries(agentMessages).map(([type, schema]) => [type, ajv.compile(schema)]));

function excessIn(message: AgentMessage): string | undefined {
  // Writing it out again would overflow the stack, and fail the commit that it shares with other hosts.
  if (nestsBeyond(message as Json, limits.messageNesting))
    return `A message can nest ${limits.messageNesting} deep at most.`;
  if (message.type !== 'checkpoint') return undefined;
  const exceeds = (part: object | undefined, bytes: number): boolean => JSON.stringify(part ?? {}).length > bytes;
  if (nestsBeyond(message.facts ?? {}, limits.valueDepth) || exceeds(message.facts, limits.factsBytes)) {
    return `Facts can have ${limits.factsBytes} bytes and ${limits.valueDepth} levels at most.`;
  }
  if (exceeds(message.packages, limits.packagesBytes))
    return `Packages can have ${limits.packagesBytes} bytes at most.`;
  if (exceeds(message.updates, limits.factsBytes)) return `Updates can have ${limits.factsBytes} bytes at most.`;
  return undefined;
}

/** A message of an agent that fits its schema and the limits, or why it is refused. */
export function readMessage(text: string): { message: AgentMessage } | { refused: Refused } {
  const decoded = decodeMessage<AgentMessage>(text, validators);
  if ('problem' in decoded) return { refused: refusal(decoded.code, decoded.problem) };
  const excess = excessIn(decoded.message);
  return excess === undefined ? decoded : { refused: refusal('oversized', excess) };
}
