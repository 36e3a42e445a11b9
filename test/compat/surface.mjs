// Prints, as a JSON list, each public name of the built rootswap in the folder given as the argument.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import ts from 'typescript';

const root = process.argv[2];
const load = (file) => import(pathToFileURL(path.join(root, file)));
const { exports, bin } = JSON.parse(fs.readFileSync(path.join(root, 'package.json')));
const entries = Object.entries(exports).filter(([, files]) => files.types);
const names = [];

function addStates(node) {
  names.push(`state ${node.id}`);
  Object.values(node.states).forEach(addStates);
}

for (const [entry, files] of entries) {
  for (const [name, value] of Object.entries(await load(files.default))) {
    names.push(`export ${entry} ${name}`);
    if (name === 'errorCodes') names.push(...value.map((code) => `error ${code}`));
    if (/^default(Settings|Limits)$/.test(name))
      names.push(...Object.keys(value).map((key) => `option ${key}`));
    if (!name.endsWith('Machine')) continue;
    addStates(value.root);
    const events = value.events.filter((type) => !type.startsWith('xstate.'));
    names.push(...events.map((type) => `event ${value.id} ${type}`));
  }
}

// Types leave nothing in the built code, so they are read from the source of each entry.
const sourceOf = ({ types }) => path.join(root, types.replace('dist/', '').replace('.d.ts', '.ts'));
const program = ts.createProgram(
  entries.map(([, files]) => sourceOf(files)),
  { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
);
const checker = program.getTypeChecker();
for (const [entry, files] of entries) {
  const module = checker.getSymbolAtLocation(program.getSourceFile(sourceOf(files)));
  names.push(...checker.getExportsOfModule(module).map(({ name }) => `declaration ${entry} ${name}`));
}

function addCommand(command, words) {
  names.push(`command ${words}`);
  for (const { short, long, envVar, argChoices = [] } of command.options) {
    const forms = [short, long, envVar, ...argChoices.map((choice) => `${long}=${choice}`)];
    names.push(...forms.filter(Boolean).map((form) => `flag ${words} ${form}`));
  }
  for (const inner of command.commands) addCommand(inner, `${words} ${inner.name()}`);
}

// The CLI exports nothing, so its commands are read at the moment when it would parse its arguments.
const { Command } = createRequire(path.join(root, 'package.json'))('commander');
Command.prototype.parseAsync = async function () {
  addCommand(this, this.name());
};
await load(bin.rootswap);

console.log(JSON.stringify(names));
