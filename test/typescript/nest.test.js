import { once } from 'node:events';
import http from 'node:http';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { httpHandler } from '../../src/agent/index.js';
import { nodeEngine } from '../../src/engines/node/index.js';
import { writeFiles } from '../support/folder.js';
import { fleet } from '../support/fleet.js';
import { queryAt, skipPostgres, startPostgres } from '../support/postgres.js';
import { project } from './support.js';

const customers = (greeting) => `
  import { forwardRef, Inject, Injectable } from '@nestjs/common';
  import { InjectRepository } from '@nestjs/typeorm';
  import { Repository } from 'typeorm';
  import { Customer, Tier } from './customer.entity';
  import { InvoicesService } from './invoices.service';

  @Injectable()
  export class CustomersService {
    constructor(
      @InjectRepository(Customer) private readonly rows: Repository<Customer>,
      @Inject(forwardRef(() => InvoicesService)) private readonly invoices: InvoicesService,
    ) {}
    add(name: string) {
      return this.rows.save(this.rows.create({ name, tier: Tier.Gold, invoices: [{ cents: 250 }] }));
    }
    greet(customer: Customer) {
      return '${greeting} ' + customer.name;
    }
    list() {
      return this.invoices.list();
    }
  }`;

const app = {
  'logic/tier.ts': `export enum Tier { Basic = 'basic', Gold = 'gold' }`,
  'logic/customer.entity.ts': `
    import { Column, Entity, OneToMany, PrimaryGeneratedColumn } from 'typeorm';
    import { Invoice } from './invoice.entity';
    import { Tier } from './tier';
    export { Tier };

    @Entity()
    export class Customer {
      @PrimaryGeneratedColumn() id: number;
      @Column() name: string;
      @Column() tier: Tier;
      @OneToMany(() => Invoice, (invoice) => invoice.customer, { cascade: true }) invoices: Invoice[];
    }`,
  'logic/invoice.entity.ts': `
    import { Column, Entity, ManyToOne, PrimaryGeneratedColumn } from 'typeorm';
    import { Customer } from './customer.entity';

    @Entity()
    export class Invoice {
      @PrimaryGeneratedColumn() id: number;
      @Column() cents: number;
      @ManyToOne(() => Customer, (customer) => customer.invoices) customer: Customer;
    }`,
  'logic/customers.service.ts': customers('Hello'),
  'logic/invoices.service.ts': `
    import { forwardRef, Inject, Injectable } from '@nestjs/common';
    import { DataSource } from 'typeorm';
    import { CustomersService } from './customers.service';
    import { Invoice } from './invoice.entity';

    @Injectable()
    export class InvoicesService {
      constructor(
        private readonly db: DataSource,
        @Inject(forwardRef(() => CustomersService)) private readonly customers: CustomersService,
      ) {}
      async list() {
        const invoices = await this.db.getRepository(Invoice).find({ relations: { customer: true } });
        return invoices.map(({ cents, customer }) => [this.customers.greet(customer), customer.tier, cents]);
      }
    }`,
  'logic/app.module.ts': `
    import { Controller, Get, Module, Param, Post } from '@nestjs/common';
    import { TypeOrmModule } from '@nestjs/typeorm';
    import { url } from 'settings';
    import { Customer } from './customer.entity';
    import { CustomersService } from './customers.service';
    import { Invoice } from './invoice.entity';
    import { InvoicesService } from './invoices.service';

    @Controller('customers')
    class CustomersController {
      constructor(private readonly customers: CustomersService) {}
      @Post(':name') add(@Param('name') name: string) { return this.customers.add(name); }
      @Get() list() { return this.customers.list(); }
    }

    @Module({
      imports: [
        TypeOrmModule.forRoot({ type: 'postgres', url, entities: [Customer, Invoice], synchronize: true }),
        TypeOrmModule.forFeature([Customer]),
      ],
      controllers: [CustomersController],
      providers: [CustomersService, InvoicesService],
    })
    export class AppModule {}`,
  'logic/main.ts': `
    import { NestFactory } from '@nestjs/core';
    import { probe, signal } from 'rootswap/hot';
    import { AppModule } from './app.module';

    let app: any;
    probe(async () => {
      app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
      await app.init();
    });
    signal.addEventListener('abort', () => app?.close());

    export default (request: unknown, response: unknown) => app.getHttpAdapter().getInstance()(request, response);`,
};

test.skipIf(skipPostgres)(
  'a NestJS app with TypeORM runs from its source on PostgreSQL, and swaps',
  async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const url = await postgres.createDatabase();
    const dir = project(app, {
      typescript: 5,
      uses: ['@nestjs', 'typeorm'],
      options: {
        ...{ module: 'nodenext', target: 'es2023', lib: undefined, strictNullChecks: true },
        ...{ experimentalDecorators: true, emitDecoratorMetadata: true },
      },
    });
    const base = path.join(dir, 'logic');
    const { registry } = await fleet();
    const engine = nodeEngine({ base, originals: { settings: { url } }, blockTimeoutMs: 60_000 });
    const agent = await registry.attach({ engine });
    const push = () => registry.push(base, { prepareTimeoutMs: 60_000 });
    expect((await push()).warnings).toEqual([]);

    const server = http.createServer(httpHandler(agent, 'main')).listen(0, '127.0.0.1');
    onTestFinished(() => server.close().closeAllConnections());
    await once(server, 'listening');
    const address = `http://127.0.0.1:${server.address().port}/customers`;
    const list = async () => (await fetch(address)).json();
    expect((await fetch(`${address}/Ada`, { method: 'POST' })).status).toBe(201);
    expect(await list()).toEqual([['Hello Ada', 'gold', 250]]);

    writeFiles(dir, { 'logic/customers.service.ts': customers('Welcome') });
    expect((await push()).changes.changed).toEqual(['customers.service.ts']);
    expect(await list()).toEqual([['Welcome Ada', 'gold', 250]]);

    writeFiles(dir, {
      'logic/customers.service.ts': customers('Broken').replace(/@InjectRepository\(\w+\)/, ''),
    });
    await expect(push()).rejects.toThrow(/Nest can't resolve dependencies of the CustomersService/);
    expect(await list()).toEqual([['Welcome Ada', 'gold', 250]]);

    const tables = await queryAt(
      url,
      "select tablename from pg_tables where schemaname = 'public' order by 1",
    );
    expect(tables).toEqual([{ tablename: 'customer' }, { tablename: 'invoice' }]);
  },
  180_000,
);
