import { runProgram } from './command-line/run-program.ts';
import { buildProgram } from './commands/program.ts';

await runProgram((words) => buildProgram((name) => words.includes(name)));
