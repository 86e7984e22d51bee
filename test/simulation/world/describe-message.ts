import type { AgentMessage, ServerMessage } from '@trueup/shared/protocol/messages';
import type { Checkpoint } from '@trueup/shared/protocol/report';

export type Message = AgentMessage | ServerMessage;

const catalogName = (catalog?: { version: number; id: string }) =>
  catalog ? `${catalog.version}/${catalog.id}` : 'nothing';

function describeCheckpoint({ epoch, seq, full, agent, policies, operations }: Checkpoint): string {
  return [
    `${epoch}.${seq}${full ? ' full' : ''} holds ${catalogName(agent.catalog)} applied ${agent.appliedVersion}`,
    ...agent.problems.map(({ code }) => code),
    ...policies.map(({ policy, revision, status }) => `${policy}@${revision} ${status}`),
    ...operations.map(({ id, resource, outcome }) => `[${id} ${resource} ${outcome}]`),
  ].join(', ');
}

/** Leaves out nonces, signatures and credentials, which differ from run to run and decide nothing. */
export function describeMessage(message: Message): string {
  switch (message.type) {
    case 'hello':
      return `hello epoch ${message.epoch}, process ${message.process}, holds ${catalogName(message.catalog)}`;
    case 'welcome':
      return `welcome epoch ${message.epoch}${message.ahead ? ', ahead' : ''}, ran ${message.ranOnce.map(({ outcome }) => outcome)}`;
    case 'checkpoint':
      return `checkpoint ${describeCheckpoint(message)}`;
    case 'ack':
      return `ack ${message.epoch}.${message.seq} ${message.verdict}`;
    case 'catalog': {
      const { policies, holds, retryAt } = message.catalog;
      const listed = policies.map(({ policy, revision, digest }) => `${policy}@${revision} ${digest}`).join(', ');
      return `catalog ${catalogName(message.catalog)}: ${listed}; ${holds.length} holds, retry at ${retryAt}`;
    }
    case 'changed':
      return `changed to ${message.version}`;
    case 'pull':
      return `pull, holds ${catalogName(message.held)}`;
    case 'pull-runs':
      return `pull-runs, journal ${message.journal} holds ${message.held}`;
    case 'runs':
      return `runs ${message.orders.map(({ run }) => run)}, cancel ${message.cancel}`;
    case 'run-report':
      return `run-report ${message.report.run} ${message.report.status}: ${message.report.steps.map(({ status }) => status)}`;
    case 'run-ack':
      return `run-ack ${message.run}`;
    case 'refusal':
      return `refusal ${message.code}: ${message.message}`;
    default:
      return message.type;
  }
}
