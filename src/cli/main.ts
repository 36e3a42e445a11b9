#!/usr/bin/env node
// cli/ is the `rootswap` command: a file for each subcommand. It may import any folder, and none imports it.
await (process.argv[2] === 'push' ? import('./push-alone.js') : import('./commands.js'));
export {};
