import { hostname } from 'node:os';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { allowSlowConnects } from '@trueup/shared/outbound/slow-connects';
import { productVersion } from '@trueup/shared/version';
import { Command, Option } from 'commander';
import { defaultStateDir } from './commands/place.ts';
import { forTerminal } from './commands/print.ts';
import { requireLinux } from './host/platform.ts';

// Each command loads only its own code.

const program = new Command('trueup-agent')
  .description('Keeps this machine in the state that a Trueup server declares for it.')
  .version(productVersion)
  .hook('preAction', requireLinux)
  .showHelpAfterError('Run "trueup-agent help" for the commands and their options.');

function command(name: string, description: string, examples: string[]): Command {
  return program
    .command(name)
    .description(description)
    .option('--state-dir <dir>', `where the agent keeps its key and journal (default: ${defaultStateDir})`)
    .addHelpText('after', `\nExamples:\n${examples.map((line) => `  trueup-agent ${line}`).join('\n')}`);
}

const rootOption = (): Option =>
  new Option('--root <dir>', 'manage paths under this folder only, and keep the state under it too');
const jsonOption = (): Option => new Option('--json', 'print the result as JSON');
const proxyOption = (description: string): Option => new Option('--proxy <url>', description).env('TRUEUP_PROXY');
// Commander would take this for the negation of --proxy.
const noProxyOption = (): Option =>
  Object.assign(new Option('--no-proxy <list>', 'domains, addresses and ranges to reach without the proxy'), {
    negate: false,
  });

function joining(base: Command): Command {
  return base
    .addOption(new Option('--join <token>', 'a join token; ignored once enrolled').env('TRUEUP_JOIN_TOKEN'))
    .option('--name <name>', "the host's name in the fleet", hostname());
}

function onHost(name: 'status' | 'check' | 'pause' | 'resume', description: string, examples: string[]): Command {
  return command(name, description, examples)
    .addOption(rootOption())
    .addOption(jsonOption())
    .action(async (options) => (await import('./commands/on-host.ts'))[name](options));
}

joining(
  command('run', 'run the agent in the foreground', [
    'run --join TOKEN',
    'run --join TOKEN --name try-1 --root ./try-1',
  ]),
)
  .addOption(rootOption())
  .option('--full-check <duration>', 'how often to check everything, beside watching for changes')
  .addOption(
    new Option('--log-level <level>', 'how much to log')
      .choices(['debug', 'info', 'warn', 'error', 'silent'])
      .default('info')
      .env('TRUEUP_LOG_LEVEL'),
  )
  .action(async (options) => (await import('./commands/run.ts')).run(options));

joining(
  command('install', 'join a server, and run the agent as a systemd service', [
    'install --join TOKEN --name web-1',
    'install --proxy http://proxy.example:3128 --no-proxy .internal,10.0.0.0/8',
  ]),
)
  .addOption(proxyOption('an HTTP proxy for the agent and all that it runs; it is kept, until "none" removes it'))
  .addOption(noProxyOption())
  .addOption(jsonOption())
  .action(async (options) => (await import('./commands/install.ts')).install(options));

command('uninstall', 'stop and remove the service; what it manages stays as it is', ['uninstall', 'uninstall --purge'])
  .option('--purge', "also delete the host's key and journal")
  .addOption(jsonOption())
  .action(async (options) => (await import('./commands/install.ts')).uninstall(options));

onHost('status', "show this host's connection, catalog, holds and failures", ['status', 'status --json']);

onHost('check', 'check every resource now, and repair what has drifted', ['check']);

joining(
  command('doctor', 'check this machine and the way to its servers, and say what to do; it changes nothing', [
    'doctor',
    'doctor --join TOKEN --proxy http://proxy.example:3128',
  ]),
)
  .addOption(proxyOption('check the way through this HTTP proxy, or with "none"; nothing is kept'))
  .addOption(noProxyOption())
  .addOption(rootOption())
  .addOption(jsonOption())
  .action(async (options) => (await import('./commands/doctor.ts')).doctor(options));

onHost('pause', 'report drift and change nothing, for a while', [
  'pause --for 1h --reason "debugging the outage"',
  'pause --for 30m --resource file:/etc/nginx/nginx.conf',
])
  .requiredOption('--for <duration>', 'how long, such as 30m or 1h')
  .option('--reason <text>', 'why, for everyone who looks at the status')
  .option('--resource <id>', 'pause this resource only');

onHost('resume', "end the holds that were set on this host; on a terminal, it asks before it ends someone else's", [
  'resume --mine',
  'resume --resource service:nginx',
])
  .addOption(
    new Option('--hold <id>', 'end this hold only; may be repeated')
      .argParser((id, earlier: string[] = []) => [...earlier, id])
      .conflicts('mine'),
  )
  .option('--mine', 'end only the holds that you set')
  .option('--resource <id>', 'end the holds on this resource only')
  .option('-y, --yes', "don't ask");

program
  .command('provider-test')
  .description("take a custom provider through the contract suite; it really changes the provider's back end")
  .argument('<program>', "the provider's program")
  .requiredOption('--spec <json>', "the fields of a resource that doesn't exist yet")
  .option('--name <name>', "the resource's name", 'trueup-test')
  .option('--type <type>', "the resource's type", 'custom')
  .option('--changed <json>', 'fields that make it differ, for the drift steps')
  .option('--bad <json>', 'fields that must make a resource fail')
  .option('--inspect <command>', "prints the back end's state without the provider's help")
  .option('--no-absent', "the type can't remove a resource")
  .option('--timeout <duration>', 'for one call', '1m')
  .addOption(jsonOption())
  .addHelpText(
    'after',
    `\nExamples:\n  trueup-agent provider-test ./provider --spec '{"size":1}' --changed '{"size":2}'`,
  )
  .action(async (path, options) => (await import('./commands/provider-test.ts')).providerTest(path, options));

process.stdout.on('error', () => {});
allowSlowConnects();

program.parseAsync().catch((error: unknown) => {
  // A failure of the system has a code and says enough. Anything else is a bug, and its stack helps.
  const isBug = error instanceof Error && !(error instanceof TrueupError) && codeOf(error) === undefined;
  console.error(forTerminal((isBug && error.stack) || messageOf(error)));
  process.exit(1);
});
