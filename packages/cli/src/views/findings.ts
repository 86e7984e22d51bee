import { byServer, type Finding, summaryOf } from '@trueup/shared/doctor/findings';
import { align } from '../terminal/table.ts';
import { bold, green, paragraphs, red, section, type Text, yellow } from '../terminal/text.ts';

const colours = { ok: green, warning: yellow, failed: red };

function rowsOf({ status, check, message, advice }: Finding): Text[][] {
  return [[colours[status](status), check, message], ...(advice ? [['', '', bold(advice)]] : [])];
}

export function findingLines(findings: Finding[]): Text[] {
  const sections = byServer(findings).map(([heading, own]) => section(heading, align(own.flatMap(rowsOf))));
  return paragraphs(...sections, [bold(summaryOf(findings))]);
}
