#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { historyCommand } from './history.js';
import { execute } from './shared/execute.js';

const { version, description } = createRequire(import.meta.url)('rootswap/package.json') as {
  version: string;
  description: string;
};

const program = new Command('rootswap').description(description).version(version);

program.commandsGroup('Run:');

program.commandsGroup('Change code:');

program.commandsGroup('Look:');
program.addCommand(historyCommand());

program.commandsGroup('Operate:');

await execute(program);
