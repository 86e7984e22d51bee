// Which programs, variables and files turn text into commands. No such list can be whole: these catch the usual ways,
// and docs/tasks.md says that the rest is the reviewer's to judge. A stored revision is validated again whenever it is
// loaded, so once a list is released, what is added to it must apply only to sites of a later level.
import { posix } from 'node:path';

const words = (text: string): RegExp => new RegExp(`^(${text.trim().split(/\s+/).join('|')})$`);

const shells = words('sh bash rbash dash ash zsh ksh mksh');
/** After the name of a script, their arguments are data. */
const interpreters = words('(python|pypy|perl|ruby|php|lua|tclsh)[\\d.]* node nodejs fish csh tcsh pwsh Rscript');
/** Any of their arguments may be a command, or code. */
const launchers = words(`
  eval exec source \\. command builtin trap alias let export declare typeset local readonly read set for select coproc
  env sudo su doas runuser sg pkexec setpriv chroot nsenter unshare systemd-run busybox
  nice ionice chrt taskset nohup setsid stdbuf timeout time watch flock strace script xargs parallel find
  at batch crontab ssh tmux screen docker podman kubectl make awk gawk mawk sed ed ex vi vim expect gdb`);

const nameOf = (program: string): string => posix.basename(program);

export const isShell = (program: string): boolean => shells.test(nameOf(program));
export const isInterpreter = (program: string): boolean => isShell(program) || interpreters.test(nameOf(program));
export const isLauncher = (program: string): boolean => launchers.test(nameOf(program));

/** Launchers that take their input as data. */
const textFilters = words('awk gawk mawk sed find read');

export const isTextFilter = (program: string): boolean => textFilters.test(nameOf(program));
export const launchesInput = (program: string): boolean => isLauncher(program) && !isTextFilter(program);

const steeringVariables = words(`
  \\w*PATH LD_\\w* BASH\\w* ENV IFS PS[0-4] SHELL\\w* HOME ZDOTDIR TMPDIR XDG_\\w* GLIBC_\\w* PYTHON\\w* PERL\\w* RUBY\\w*
  NODE_(OPTIONS|REPL\\w*) LUA_\\w* PHP\\w* GIT_\\w* SSH_\\w* SUDO_\\w* SYSTEMD_\\w* OPENSSL_\\w* LESS\\w* MAILTO MAILFROM
  VISUAL BROWSER \\w*(EDITOR|PAGER|_COMMAND|_OPTIONS|_OPTS|_CONFIG|_RSH|_PROXY|_proxy|ASKPASS)`);

/** Whether the variable decides which code programs run. */
export const steersPrograms = (variable: string): boolean => steeringVariables.test(variable);

const executedPlaces = new RegExp(
  [
    '/(s?bin|libexec|cron[^/]*|systemd|init\\.d|profile\\.d|sudoers\\.d|pam\\.d|udev|logrotate\\.d|update-motd\\.d)/',
    '/(\\.?ssh|apt|dnf|yum\\.repos\\.d|modprobe\\.d|sysctl\\.d|tmpfiles\\.d|ld\\.so\\.conf\\.d|trueup[^/]*)/',
    '/etc/(default|sysconfig)/|^/(proc|sys|dev|boot)/',
    '/etc/(crontab|anacrontab|sudoers|passwd|shadow|group|fstab|environment|profile|rc\\.local|ld\\.so\\.\\w+)$',
    '\\.(sh|bash|py|pl|rb|php|js|mjs|lua|env|service|bashrc|profile|bash_\\w+|zshrc)$',
  ].join('|'),
);

/** Whether the system, or a program, usually takes commands from a file at this path. */
export const isExecutedPlace = (path: string): boolean => executedPlaces.test(posix.normalize(path));
