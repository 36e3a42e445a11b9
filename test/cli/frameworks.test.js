// Apps as their frameworks' guides write them. None knows of rootswap.
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { io } from 'socket.io-client';
import { expect, onTestFinished, test } from 'vitest';
import { appProject } from './support.js';

/** `rootswap dev` on the files. `change` does an edit, and waits until it is live. */
async function developing(entry, files, ...flags) {
  const app = await appProject(files);
  const run = app.start(['dev', '.', '--app', entry, ...flags]);
  let generation = 1;
  const live = () => run.printed(new RegExp(`generation ${generation++} is live`), { timeout: 90_000 });
  await live();
  return { ...app, run, change: (edit) => (edit(), live()) };
}

test('Express with cached views and static files, under supervise and push', async () => {
  const app = await appProject({
    'bin/www': `#!/usr/bin/env node
      require('http').createServer(require('../app')).listen(process.env.PORT, '127.0.0.1');`,
    'app.js': `const express = require('express');
      const path = require('path');
      const app = (module.exports = express());
      app.set('view engine', 'ejs');
      app.use(express.static('public'));
      app.get('/', (req, res) => res.render('index', { name: 'shop' }));
      app.get('/terms', (req, res) => res.sendFile(path.join(__dirname, 'terms.txt')));`,
    'views/index.ejs': 'Hello <%= name %>',
    'public/site.css': 'red',
    'terms.txt': 'old terms',
  });
  await app.start(['serve', '--port', '0']).printed(/Orchestrator +ws:/);
  app.start(['supervise', 'bin/www'], { NODE_ENV: 'production' });
  const site = () => Promise.all(['/', '/site.css', '/terms'].map(app.get));
  const push = async () =>
    expect(await app.rootswap(['push', '.', '--app', 'bin/www'])).toMatchObject({ code: 0 });
  await app.answers('Hello shop');
  await push();
  app.save({ 'views/index.ejs': 'Howdy <%= name %>', 'public/site.css': 'blue', 'terms.txt': 'new terms' });
  expect(await site()).toEqual(['Hello shop', 'red', 'old terms']);
  await push();
  expect(await site()).toEqual(['Howdy shop', 'blue', 'new terms']);
  await app.rootswap(['rollback']);
  expect(await site()).toEqual(['Hello shop', 'red', 'old terms']);
});

test('Fastify with autoload gains and loses routes with their files', async () => {
  const route = (text) => `export default async (app) => { app.get('/', async () => '${text}'); };`;
  const app = await developing('server.js', {
    'package.json': '{ "type": "module" }',
    'server.js': `import path from 'node:path';
      import autoload from '@fastify/autoload';
      import Fastify from 'fastify';
      const app = Fastify();
      app.register(autoload, { dir: path.join(import.meta.dirname, 'routes') });
      await app.listen({ port: Number(process.env.PORT) });`,
    'routes/users/index.js': route('users'),
  });
  expect(await app.get('/users')).toBe('users');
  await app.change(() => app.save({ 'routes/orders/index.js': route('orders') }));
  expect(await app.get('/orders')).toBe('orders');
  await app.change(() => fs.rmSync(path.join(app.cwd, 'routes/users'), { recursive: true }));
  expect(JSON.parse(await app.get('/users')).statusCode).toBe(404);
});

test('NestJS from TypeScript injects by type, runs its shutdown hooks, and has stack traces in the source', async () => {
  const service = (greeting) => ({
    'src/app.service.ts': `import { Injectable } from '@nestjs/common';
      @Injectable()
      export class AppService {
        greet(): string { return '${greeting}'; }
        where(): string { return new Error().stack!; }
        onApplicationShutdown(signal: string) { console.log('${greeting} got ' + signal); }
      }`,
  });
  const compilerOptions = {
    module: 'commonjs',
    target: 'es2022',
    outDir: 'dist',
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  const app = await developing('src/main.ts', {
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    ...service('Hello'),
    'src/app.controller.ts': `import { Controller, Get } from '@nestjs/common';
      import { AppService } from './app.service';
      @Controller()
      export class AppController {
        constructor(private readonly service: AppService) {}
        @Get() greet() { return this.service.greet(); }
        @Get('where') where() { return this.service.where(); }
      }`,
    'src/main.ts': `import { Module } from '@nestjs/common';
      import { NestFactory } from '@nestjs/core';
      import { AppController } from './app.controller';
      import { AppService } from './app.service';
      @Module({ controllers: [AppController], providers: [AppService] })
      class AppModule {}
      async function bootstrap() {
        const app = await NestFactory.create(AppModule);
        await app.enableShutdownHooks().listen(process.env.PORT!, '127.0.0.1');
      }
      void bootstrap();`,
  });
  expect(await app.get()).toBe('Hello');
  for (const greeting of ['Howdy', 'Hi']) {
    await app.change(() => app.save(service(greeting)));
    expect(await app.get()).toBe(greeting);
  }
  expect(await app.get('/where')).toMatch(/src\/app\.service\.ts:5:/);
  await app.run.printed(/Hello got SIGTERM/);

  await app.run.stop();
  app.start(['supervise', 'src/main.ts']);
  await app.answers('Hi');
});

test('a socket.io client stays on the old code until that ends, and then reconnects to the new', async () => {
  const chat = (version) => ({
    'server.js': `const server = require('http').createServer();
      const io = new (require('socket.io').Server)(server);
      io.on('connection', (socket) => socket.on('version', (reply) => reply('${version}')));
      server.listen(process.env.PORT, '127.0.0.1');`,
  });
  const app = await developing('server.js', chat('one'), '--drain-timeout-ms', '10m');
  const client = () => {
    const socket = io(app.url, { forceNew: true, reconnectionDelay: 20 });
    onTestFinished(() => void socket.close());
    return socket;
  };
  const early = client();
  await new Promise((resolve) => early.io.engine.once('upgrade', resolve));
  await app.change(() => app.save(chat('two')));
  expect([await early.emitWithAck('version'), await client().emitWithAck('version')]).toEqual(['one', 'two']);
  const back = once(early, 'connect');
  await expect.poll(async () => (await app.rootswap(['abort'])).text).toMatch(/Asked [1-9]/);
  await back;
  expect(await early.emitWithAck('version')).toBe('two');
});

test('a node-cron worker with no port runs one version of its job after each swap', async () => {
  const job = (version) => ({
    'worker.js': `require('node-cron').schedule('* * * * * *', () => console.log('tick ${version}'));`,
  });
  const app = await developing('worker.js', job('one'));
  await app.run.printed(/tick one/);
  for (const version of ['two', 'three']) await app.change(() => app.save(job(version)));
  const ticks = () => app.run.lines.filter((line) => line.startsWith('tick'));
  // An old job that still ran would tick between any two of these.
  await expect.poll(() => ticks().slice(-3)).toEqual(Array(3).fill('tick three'));
});
