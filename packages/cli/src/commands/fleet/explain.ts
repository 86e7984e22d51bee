import type { HostExplanation } from '@trueup/shared/api/hosts';
import type { Command } from 'commander';
import { stringify } from 'yaml';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { table } from '../../terminal/table.ts';
import { bold, dim, green, indent, linesOf, paragraphs, section, type Text } from '../../terminal/text.ts';
import { operationTable } from '../../views/activity.ts';
import { resourceLines } from '../../views/hosts.ts';

export function define(command: Command): void {
  command
    .description(
      "Say where each of a host's values was set and what it overrode, and why each policy applies or doesn't. " +
        'For a resource, show its policy, rendered spec, versions and latest operations.',
    )
    .argument('<host>', 'The name of a host.')
    .argument('[subject]', 'A data key, a resource id or a policy name.')
    .addOption(jsonOption())
    .addHelpText(
      'after',
      examples('trueup explain web-01', 'trueup explain web-01 app.port', 'trueup explain web-01 file:/etc/motd'),
    )
    .action(async (host: string, subject: string | undefined, flags: JsonFlag) => {
      const call = { params: { host }, query: { subject } };
      const explanation = await connect(command).call('GET /namespaces/:namespace/hosts/:host/explain', call);
      printResult(flags, explanation, explanationLines);
    });
}

function explanationLines({ host, revision, groups, values, policies, resources }: HostExplanation): Text[] {
  const membership =
    groups.length > 0 ? `in ${groups.length > 1 ? 'groups' : 'group'} ${groups.join(', ')}` : 'in no group';
  const policyTable = table(policies, {
    POLICY: ({ name }) => name,
    APPLIES: ({ applies }) => (applies ? green('yes') : 'no'),
    PLACE: ({ place }) => place,
    WHY: ({ reason }) => reason,
  });
  return paragraphs(
    [[bold(host), ` at revision ${revision}, ${membership}`]],
    section('Data', values.flatMap(originLines)),
    section('Policies', policyTable),
    ...resources.map(specLines),
  );
}

function originLines({ key, value, origin, overrode }: HostExplanation['values'][number]): Text[] {
  return [
    [bold(key), ` = ${JSON.stringify(value)}`, dim(`  from ${origin.layer} at ${origin.place}`)],
    ...indent(
      overrode.map((old) => dim(`overrides ${JSON.stringify(old.value)} from ${old.layer} at ${old.place}`)),
      4,
    ),
  ];
}

function specLines(resource: HostExplanation['resources'][number]): Text[] {
  const { place, version, appliedVersion, sensitive, spec, operations } = resource;
  const fields = sensitive
    ? ['It is sensitive, so it is not shown.']
    : linesOf(stringify(spec ?? {}, { lineWidth: 0 }));
  return [
    ...resourceLines(resource),
    ...indent([
      `${place ? `Written at ${place}. ` : ''}Version ${version}, applied ${appliedVersion}.`,
      ...section('Spec', fields),
      ...section('Latest operations', operationTable(operations)),
    ]),
  ];
}
