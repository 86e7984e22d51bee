import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { startServerProcess } from '../support/fleet.ts';
import { describeWithEachRelease } from '../support/releases.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { type Build, runProgram, thisBuild, trueupIn, writeFiles } from '../support/trueup-command.ts';
import { type ApiDocument, apiBreaks } from './api-breaks.fixture.ts';
import { commandLineOf, commandsWith, parseHelp } from './command-help.fixture.ts';
import { fieldsOf, metricsOf, missingFrom, tour } from './command-tour.fixture.ts';
import { providerHelperOf } from './record-provider.fixture.ts';
import { type Schema, schemaBreaks } from './schema-breaks.fixture.ts';

async function apiOf(build: Build): Promise<ApiDocument> {
  const server = await startServerProcess(temporaryFolder(), [], build);
  return (await exchange(server.config, '/api/v1/openapi.json')).body;
}

const siteSchemaOf = (build: Build) => JSON.parse(readFileSync(`${build.folder}/dist/site.schema.json`, 'utf8'));

const commandLines = new Map<Build, Schema>();

/** Both programs. Reading their help takes a process for each command, so it is done once. */
async function commandLinesOf(build: Build): Promise<Schema> {
  if (!commandLines.has(build)) {
    const properties = { trueup: await commandLineOf(build.trueup), 'trueup-agent': await commandLineOf(build.agent) };
    commandLines.set(build, { properties });
  }
  return commandLines.get(build);
}

/** The first two need systemd, and test/guest runs them. backup.test.ts compares what the third prints. */
const notInTheTour = ['trueup-agent install', 'trueup-agent uninstall', 'trueup move-store'];

describeWithEachRelease('what the release offered is still there', (release) => {
  test('every route, with its parameters and fields', async () => {
    expect(apiBreaks(await apiOf(release), await apiOf(thisBuild))).toEqual([]);
  });

  test('every command, with its flags and arguments', async () => {
    const both = await Promise.all([commandLinesOf(release), commandLinesOf(thisBuild)]);
    expect(commandsWith('--tls-ca', '', both[0])).toEqual([' trueup server']);
    expect(schemaBreaks('input', '', both)).toEqual([]);
  });

  test('every key of a site', () => {
    expect(schemaBreaks('input', 'site', [siteSchemaOf(release), siteSchemaOf(thisBuild)])).toEqual([]);
  });

  test('every field of --json and every metric, also for the released commands', { timeout: 600_000 }, async () => {
    const [released, today, mixed] = await Promise.all([
      tour({ server: release, client: release }),
      tour({ server: thisBuild, client: thisBuild }),
      tour({ server: thisBuild, client: release }),
    ]);

    const withJson = commandsWith('--json', '', await commandLinesOf(release)).map((name) => name.trim());
    expect(missingFrom([...released.commands, ...notInTheTour], withJson), 'The tour must run these.').toEqual([]);
    expect(missingFrom(today.offered, released.offered)).toEqual([]);
    expect(missingFrom(mixed.offered, released.offered)).toEqual([]);
  });

  test('every export of trueup/provider, and a provider that was typed against them', async () => {
    const [released, today] = await Promise.all([release, thisBuild].map((build) => import(providerHelperOf(build))));
    expect(missingFrom(fieldsOf({ ...today }, ''), fieldsOf({ ...released }, ''))).toEqual([]);

    const declarationsOf = (build: Build) => providerHelperOf(build).replace(/\.js$/, '.d.ts');
    const names = readFileSync(declarationsOf(release), 'utf8').match(
      /(?<=^export (declare )?(type|interface|class|function|const) )\w+/gm,
    );
    expect(names).toEqual(expect.arrayContaining([...Object.keys(released), 'ProviderProgram']));
    const cwd = temporaryFolder();
    const compilerOptions = {
      ...{ strict: true, noEmit: true, skipLibCheck: true, allowImportingTsExtensions: true },
      ...{ target: 'es2023', module: 'preserve', types: ['node'] },
      typeRoots: [path.join(thisBuild.folder, 'node_modules/@types')],
      paths: { 'trueup/provider': [declarationsOf(thisBuild)] },
    };
    writeFiles(cwd, {
      'tsconfig.json': JSON.stringify({ compilerOptions }),
      'example.ts': readFileSync(path.join(release.folder, 'examples/custom-provider/src/api-record.ts')),
      // `Pick` leaves out private members, by which no two declarations of a class are alike.
      'names.ts': `export type { ${names.join(', ')} } from 'trueup/provider';
        import type * as Today from 'trueup/provider';
        import type * as Released from '${providerHelperOf(release)}';
        type Public<Class> = Pick<Class, keyof Class>;
        export const state = (now: Today.State): Public<Released.State> => now;
        export const change = (now: Today.Change<{ a: 1 }>): Released.Change<{ a: 1 }> => now;
        export const call = (now: Today.Call): Omit<Released.Call, 'state'> => now;`,
    });
    const checked = await runProgram([path.join(thisBuild.folder, 'node_modules/.bin/tsc')], { cwd });
    expect(checked).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test('its examples are valid', async () => {
    const examples = path.join(release.folder, 'examples');
    const validIn = async (build: Build, names: string[]) => {
      const valid = [];
      for (const name of names) {
        if ((await trueupIn({ cwd: examples }, build).run('validate', name)).code === 0) valid.push(name);
      }
      return valid;
    };
    // Not every folder there is a site.
    const sites = await validIn(release, readdirSync(examples));
    expect(sites).toContain('web-tier');
    expect(await validIn(thisBuild, sites)).toEqual(sites);
  });
});

describeWithEachRelease('the comparison notices', (release) => {
  test('each kind of break in the API, and no addition', async () => {
    const released = await apiOf(release);
    const broken = structuredClone(released);
    const route = (method: string, path: string) => broken.paths[`/api/v1${path}`][method];
    const host = route('get', '/hosts').responses[200].content['application/json'].schema.properties.hosts.items;
    const pause = route('post', '/hosts/{host}/pause').requestBody.content['application/json'].schema;
    host.properties.added = { type: 'string' };
    host.properties.state.enum.push('added');
    pause.properties.added = { type: 'string' };
    expect(apiBreaks(released, broken)).toEqual([]);

    delete broken.paths['/api/v1/prune'];
    route('get', '/summary')['x-role'] = 'admin';
    route('get', '/audit').parameters.shift();
    delete host.properties.message;
    host.properties.connected = { type: 'string' };
    host.properties.state.enum.shift();
    host.required = host.required.filter((name) => name !== 'labels');
    pause.required.push('reason');

    const hosts = 'GET /api/v1/hosts reply.200.application/json.hosts[]';
    expect(apiBreaks(released, broken).sort()).toEqual([
      'GET /api/v1/audit request.query.actor is gone',
      `${hosts}.connected was boolean, and is string`,
      `${hosts}.labels may now be missing`,
      `${hosts}.message is gone`,
      `${hosts}.state lost the value converged`,
      'GET /api/v1/summary needs a stronger token',
      'POST /api/v1/hosts/{host}/pause request.body.application/json.reason is now required',
      'POST /api/v1/prune is gone',
    ]);
  });

  test('a flag, a choice or a variable that is gone, and an argument that became required', async () => {
    const breaksOf = async (command: string, edit: (help: string) => string) => {
      const help = await trueupIn({}, release).text(command, '--help');
      return schemaBreaks('input', command, [parseHelp(help).schema, parseHelp(edit(help)).schema]);
    };
    const apply = (help: string) =>
      help.replace('[site]', '<site>').replace('-y, ', '').replace('"10m"', '"1m"').replace('--wait ', '--wait <for> ');
    expect(await breaksOf('apply', apply)).toEqual([
      'apply.-y is gone',
      'apply.--wait was boolean, and is string',
      'apply.--timeout has another default than "10m"',
      'apply.argument 1 is now required',
    ]);
    expect(await breaksOf('server', (help) => help.replace('"warn", ', '').replace('TRUEUP_', ''))).toEqual([
      'server.$TRUEUP_DATABASE is gone',
      'server.--log-level lost the value warn',
    ]);
  });

  test("a resource type, or a field of one, that is gone from the site's schema", () => {
    const broken = siteSchemaOf(release);
    const { resource } = broken.definitions;
    const isOf = (type: string) => (part: Schema) => part.if.properties.type.const === type;
    delete resource.allOf.find(isOf('file')).then.properties.mode;
    resource.allOf.splice(resource.allOf.findIndex(isOf('sysctl')), 1);

    expect(schemaBreaks('input', 'site', [siteSchemaOf(release), broken])).toEqual(
      expect.arrayContaining([
        'site.policies.*.resources[](file).mode is gone',
        'site.policies.*.resources[](sysctl) is gone',
      ]),
    );
  });

  test('a printed field or a metric that is gone or changed', () => {
    const [released, today] = [{ hosts: [{ name: 'a', seq: 1 }] }, { hosts: [{ seq: '1', added: true }] }];
    expect(missingFrom(fieldsOf(today, ''), fieldsOf(released, ''))).toEqual([
      '.hosts[].name: string',
      '.hosts[].seq: number',
    ]);
    const metrics = '# TYPE trueup_hosts gauge\ntrueup_hosts{state="failed"} 0\n';
    expect(missingFrom(metricsOf(metrics.replaceAll('hosts', 'nodes')), metricsOf(metrics))).toEqual([
      'metric trueup_hosts gauge',
      'metric trueup_hosts{state}',
    ]);
  });
});
