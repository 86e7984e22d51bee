import type { FleetEvent, OperationEntry } from '@trueup/shared/api/activity';
import { table } from '../terminal/table.ts';
import { bold, cyan, dim, hanging, red, type Text } from '../terminal/text.ts';
import { firstLine, localTime } from '../terminal/wording.ts';
import { stateText } from './states.ts';

/** The operations of one host. */
export function operationTable(operations: OperationEntry[]): Text[] {
  return table(operations, {
    TIME: ({ at }) => localTime(at),
    RESOURCE: ({ resource }) => resource,
    ACTION: ({ action }) => action,
    CAUSE: ({ cause }) => cause,
    OUTCOME: ({ outcome }) => stateText(outcome),
    NOTE: ({ message }) => firstLine(message),
  });
}

const typeWidth = 'rollout.rolled-back'.length;

export function eventLines({ at, type, host, message }: FleetEvent): Text[] {
  const colour = /failed|refusal|clone|rolled-back|reverted|ahead/.test(type) ? red : cyan;
  const who = host && !message.startsWith(`${host} `) ? [bold(host), '  '] : '';
  return hanging([dim(localTime(at)), '  ', colour(type.padEnd(typeWidth)), '  ', who], message);
}
