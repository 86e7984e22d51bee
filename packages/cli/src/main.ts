import { buildProgram } from './command-line/program.ts';
import { runProgram } from './command-line/run-program.ts';

await runProgram((words) => buildProgram((name) => words.includes(name)));
