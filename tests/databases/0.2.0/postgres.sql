--
-- PostgreSQL database dump
--

\restrict KOQykbDRvxGqkvsgItEzPxmiKOTUCAsKphPGWcDAKkhsKcJhrhrPiUpdJjZy1eC

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _sqlx_migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);


--
-- Name: active_policy; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.active_policy (
    id bigint NOT NULL,
    digest text NOT NULL
);


--
-- Name: alert_subscriptions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.alert_subscriptions (
    kind text NOT NULL,
    name text NOT NULL,
    remit text DEFAULT ''::text NOT NULL
);


--
-- Name: arrivals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.arrivals (
    producer text NOT NULL,
    consumer text NOT NULL,
    location text NOT NULL,
    release_number bigint NOT NULL,
    arrived_at bigint NOT NULL,
    lacking text NOT NULL
);


--
-- Name: bindings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.bindings (
    name text NOT NULL,
    location text NOT NULL,
    state_key text NOT NULL,
    appeared bigint NOT NULL
);


--
-- Name: console_sessions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.console_sessions (
    digest text NOT NULL,
    proof text NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: cursors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.cursors (
    consumer text NOT NULL,
    trigger_name text NOT NULL,
    producer text NOT NULL,
    delivered_release bigint NOT NULL,
    delivery text
);


--
-- Name: deliveries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.deliveries (
    id text NOT NULL,
    consumer text NOT NULL,
    trigger_name text NOT NULL,
    producer text NOT NULL,
    at_microseconds bigint NOT NULL,
    queued bigint NOT NULL,
    state text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    schedule text NOT NULL
);


--
-- Name: delivery_attempts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.delivery_attempts (
    delivery text NOT NULL,
    at_microseconds bigint NOT NULL,
    attempt text NOT NULL
);


--
-- Name: discarded_values; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.discarded_values (
    producer text NOT NULL,
    bundle bigint NOT NULL,
    slot bigint NOT NULL,
    pieces bigint NOT NULL
);


--
-- Name: events; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.events (
    at_microseconds bigint NOT NULL,
    kind text NOT NULL,
    producer text NOT NULL,
    event text NOT NULL
);


--
-- Name: exposures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.exposures (
    producer text NOT NULL,
    output text NOT NULL,
    consumer text NOT NULL,
    channel text NOT NULL
);


--
-- Name: failing_mirrors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.failing_mirrors (
    consumer text NOT NULL,
    name text NOT NULL,
    since bigint NOT NULL,
    reported bigint NOT NULL
);


--
-- Name: last_reads; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.last_reads (
    producer text NOT NULL,
    consumer text NOT NULL,
    read_at bigint NOT NULL,
    release_number bigint NOT NULL
);


--
-- Name: late_stacks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.late_stacks (
    producer text NOT NULL,
    consumer text NOT NULL,
    since bigint NOT NULL
);


--
-- Name: listed_families; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.listed_families (
    family text NOT NULL
);


--
-- Name: mirror_deletions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mirror_deletions (
    location text NOT NULL,
    entry text NOT NULL,
    deleted_at bigint NOT NULL,
    entry_spelling text DEFAULT ''::text NOT NULL
);


--
-- Name: mirror_erasures; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mirror_erasures (
    location text NOT NULL,
    producer text NOT NULL,
    head bigint NOT NULL
);


--
-- Name: mirror_progress; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mirror_progress (
    producer text NOT NULL,
    consumer text NOT NULL,
    location text NOT NULL,
    progress text NOT NULL
);


--
-- Name: mirrors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mirrors (
    consumer text NOT NULL,
    location text NOT NULL,
    name text NOT NULL,
    definition text DEFAULT ''::text NOT NULL,
    policy text DEFAULT ''::text NOT NULL,
    failure text,
    purge_asked_at_microseconds bigint,
    purge_forced bigint DEFAULT 0 NOT NULL,
    location_spelling text DEFAULT ''::text NOT NULL
);


--
-- Name: output_spans; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.output_spans (
    producer text NOT NULL,
    output text NOT NULL,
    output_spelling text NOT NULL,
    first_release bigint NOT NULL,
    last_release bigint NOT NULL,
    withheld text NOT NULL,
    bundle bigint NOT NULL,
    slot bigint NOT NULL,
    pieces bigint NOT NULL
);


--
-- Name: pending_scrubs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.pending_scrubs (
    producer text NOT NULL,
    head bigint NOT NULL
);


--
-- Name: plan_reports; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.plan_reports (
    consumer text NOT NULL,
    stack text NOT NULL,
    producer text NOT NULL,
    release_number bigint NOT NULL,
    inferred bigint NOT NULL,
    reported_at bigint NOT NULL
);


--
-- Name: preview_stages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.preview_stages (
    preview text NOT NULL,
    consumer text NOT NULL,
    stack text NOT NULL,
    made_at_microseconds bigint NOT NULL,
    expires_at bigint NOT NULL,
    summary text NOT NULL,
    outputs text NOT NULL
);


--
-- Name: producers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.producers (
    name text NOT NULL,
    head bigint NOT NULL,
    current_release bigint NOT NULL,
    record text NOT NULL
);


--
-- Name: refusals; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.refusals (
    token text NOT NULL,
    asked text NOT NULL,
    refusal text NOT NULL,
    at_milliseconds bigint NOT NULL
);


--
-- Name: releases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.releases (
    producer text CONSTRAINT releases_producer_not_null1 NOT NULL,
    number bigint CONSTRAINT releases_number_not_null1 NOT NULL,
    published_at bigint CONSTRAINT releases_published_at_not_null1 NOT NULL,
    first_head bigint DEFAULT 0 CONSTRAINT releases_first_head_not_null1 NOT NULL,
    state_serial bigint DEFAULT 0 CONSTRAINT releases_state_serial_not_null1 NOT NULL,
    state_written_at bigint DEFAULT 0 CONSTRAINT releases_state_written_at_not_null1 NOT NULL
);


--
-- Name: trigger_controls; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.trigger_controls (
    consumer text NOT NULL,
    trigger_name text NOT NULL,
    version bigint NOT NULL,
    control text NOT NULL
);


--
-- Name: value_bundles; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.value_bundles (
    producer text NOT NULL,
    id bigint NOT NULL,
    has_room bigint NOT NULL,
    body text NOT NULL
);


--
-- Data for Name: _sqlx_migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public._sqlx_migrations (version, description, installed_on, success, checksum, execution_time) FROM stdin;
1	releases	2026-12-30 06:34:58.7463+00	t	\\xece9b43b8f3a3d4b9d12034c43d57b411929f1b0abd7d8b3b2e411f7f11e97fb0e4c8c53318e87335fac72854e3aa1c1	5981877
2	reads	2026-12-30 06:34:58.7463+00	t	\\x43b6626af083bb9e6f1082569293ba2847b0d2099abe69212f3538530ab6bedb2e3d980c01961f0cca0d99ead4ef9aba	1789450
3	discovery	2026-12-30 06:34:58.7463+00	t	\\x42498f74a6bf2a65d17d5c2af213c0edc58dab14c6f07b3dcd7cefb54ffb6e15914a87d3bf309280f9c25d1c435df2b4	1733557
4	deliveries	2026-12-30 06:34:58.7463+00	t	\\x1e16e7b18d50f36a0850747e84d8692fc845efc38d328b396515598dee3d747269f0593bf8f477d1ea285396d0950f70	4062633
5	mirrors	2026-12-30 06:34:58.7463+00	t	\\x5cacbc2f02344f4eb2e5eccfad08709dfc80380c0a6dba98e3b012d94a6ae7c0b218f84227282973ee53bc8f7b3c3add	1565165
6	active policy	2026-12-30 06:34:58.7463+00	t	\\xbc0fc5dedf6087c23a38584ffb72a8d776915775952b11b61dd55f435ad0d214d2882dd85292aeb898330e65e241f59c	987774
7	console	2026-12-30 06:34:58.7463+00	t	\\x58ad766dbedf7b46b6049761cb9f148b8c9bedbcee5f4d11ebfe9c0c1b0174eca9c960b2e341598cb84ca4099b088b2d	2235306
8	output spans	2026-12-30 06:34:58.7463+00	t	\\x5f62bc0e70e4b928571bf4b544a4220a8e0936377ac6baed7e7e95386ac8fa07746c198ef9b83e93aeb8bf0a4393a505	4440907
9	alert remits	2026-12-30 06:34:58.7463+00	t	\\x31af183ff83474da9c8bf76c8604cd4fd43199ee403b3c11295d79000466327c2c8baf9f5cedb4649549938d9d80ace4	463712
10	refusals	2026-12-30 06:34:58.7463+00	t	\\x9839b6a0a02b2c75c6f7e9e2c61ccd4cd0bf3790e059805b85c1f0e3a295b10a604c318b5bb1d0697dc022f3e1c77d22	1138088
11	rollouts	2026-12-30 06:34:58.7463+00	t	\\xab33e0be25d39d8454e187657399fc34b3af51155e9018aab7c621b826db0d55b1f8f98f0b5a0229d293560f9497eaf8	1752255
12	previews	2026-12-30 06:34:58.7463+00	t	\\x335372faa39acb4c32942e36c316dce601b09f6d385650247d7dbf1c7c4f1906cc8ec0242443cf7712ad7875bfbd2cca	1249245
\.


--
-- Data for Name: active_policy; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.active_policy (id, digest) FROM stdin;
\.


--
-- Data for Name: alert_subscriptions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.alert_subscriptions (kind, name, remit) FROM stdin;
\.


--
-- Data for Name: arrivals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.arrivals (producer, consumer, location, release_number, arrived_at, lacking) FROM stdin;
network	payments		1	1798612497	[]
network	payments	ssm::eu-central-1:/outcrop/payments	1	1798612497	[]
network	payments	ssm::eu-central-1:/outcrop/payments	2	1798612497	[]
network	payments		2	1798612498	[]
\.


--
-- Data for Name: bindings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.bindings (name, location, state_key, appeared) FROM stdin;
\.


--
-- Data for Name: console_sessions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.console_sessions (digest, proof, expires_at) FROM stdin;
\.


--
-- Data for Name: cursors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.cursors (consumer, trigger_name, producer, delivered_release, delivery) FROM stdin;
payments	webhook	network	2	\N
\.


--
-- Data for Name: deliveries; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.deliveries (id, consumer, trigger_name, producer, at_microseconds, queued, state, reason, message, schedule) FROM stdin;
msg_e37c3d5f2e6c3949c32764dce27966e8	payments	webhook	network	1798612497934482	0	delivered	HTTP 204 No Content	{"id":"msg_e37c3d5f2e6c3949c32764dce27966e8","consumer":"payments","trigger":"webhook","created_at":"2026-12-30T06:34:57.934482903Z","kind":"change","producer":"network","release":2,"previous_release":1,"published_at":"2026-12-30T06:34:57Z","added":["large"],"changed":["vpc_id"],"removed":[],"other_producers":[],"replay_of":null}	null
\.


--
-- Data for Name: delivery_attempts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.delivery_attempts (delivery, at_microseconds, attempt) FROM stdin;
msg_e37c3d5f2e6c3949c32764dce27966e8	1798612497939135	{"at":"2026-12-30T06:34:57.939135346Z","result":{"succeeded":true,"milliseconds":4,"detail":"HTTP 204 No Content"}}
\.


--
-- Data for Name: discarded_values; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.discarded_values (producer, bundle, slot, pieces) FROM stdin;
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.events (at_microseconds, kind, producer, event) FROM stdin;
1798612497639365	policy_loaded		{"at":"2026-12-30T06:34:57Z","kind":"policy_loaded","producer":null,"details":{"consumers":1,"digest":"c80f4cf9600f70426f19a638cfab9ebe","producers":1}}
1798612497708866	release	network	{"at":"2026-12-30T06:34:57Z","kind":"release","producer":"network","details":{"added":["internal","private_subnets","vpc_id"],"changed":[],"release":1,"removed":[],"serial":1}}
1798612497902743	withdrawal	network	{"at":"2026-12-30T06:34:57Z","kind":"withdrawal","producer":"network","details":{"mirrored_to":["payments"],"output":"internal","read_by":["payments"],"reason":"sensitive"}}
1798612497903050	release	network	{"at":"2026-12-30T06:34:57Z","kind":"release","producer":"network","details":{"added":["large"],"changed":["vpc_id"],"release":2,"removed":["internal"],"serial":3}}
1798612498026966	hold	network	{"at":"2026-12-30T06:34:58Z","kind":"hold","producer":"network","details":{"hold":"34508ce49c5b","lock":null,"reasons":["emptied"]}}
\.


--
-- Data for Name: exposures; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.exposures (producer, output, consumer, channel) FROM stdin;
network	internal	payments	mirror
network	private_subnets	payments	mirror
network	vpc_id	payments	mirror
network	internal	payments	read
network	private_subnets	payments	read
network	vpc_id	payments	read
network	large	payments	mirror
network	large	payments	read
\.


--
-- Data for Name: failing_mirrors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.failing_mirrors (consumer, name, since, reported) FROM stdin;
\.


--
-- Data for Name: last_reads; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.last_reads (producer, consumer, read_at, release_number) FROM stdin;
network	payments	1798612498	2
\.


--
-- Data for Name: late_stacks; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.late_stacks (producer, consumer, since) FROM stdin;
\.


--
-- Data for Name: listed_families; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.listed_families (family) FROM stdin;
\.


--
-- Data for Name: mirror_deletions; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.mirror_deletions (location, entry, deleted_at, entry_spelling) FROM stdin;
ssm::eu-central-1:/outcrop/payments	network/internal	1798612497	
\.


--
-- Data for Name: mirror_erasures; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.mirror_erasures (location, producer, head) FROM stdin;
ssm::eu-central-1:/outcrop/payments	network	1798612497893577
\.


--
-- Data for Name: mirror_progress; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.mirror_progress (producer, consumer, location, progress) FROM stdin;
network	payments	ssm::eu-central-1:/outcrop/payments	{"head":1798612498022103,"behind":[],"unholdable":[],"problems":{}}
\.


--
-- Data for Name: mirrors; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.mirrors (consumer, location, name, definition, policy, failure, purge_asked_at_microseconds, purge_forced, location_spelling) FROM stdin;
payments	ssm::eu-central-1:/outcrop/payments	ssm	["/tmp/.tmpf3Ezzb/policies/consumers-payments.yaml","{\\"ssm\\":{\\"endpoints\\":{\\"ssm\\":\\"http://127.0.0.1:34949\\"},\\"prefix\\":\\"/outcrop/payments\\",\\"region\\":\\"eu-central-1\\"}}"]	c80f4cf9600f70426f19a638cfab9ebe	\N	\N	0	
\.


--
-- Data for Name: output_spans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.output_spans (producer, output, output_spelling, first_release, last_release, withheld, bundle, slot, pieces) FROM stdin;
network	internal		1	9223372036854775807	sensitive	0	0	0
network	private_subnets		1	9223372036854775807		1	1	1
network	vpc_id		1	1		1	2	1
network	private_key		1	9223372036854775807	sensitive	0	0	0
network	large		2	9223372036854775807		1	3	1
network	vpc_id		2	9223372036854775807		1	4	1
\.


--
-- Data for Name: pending_scrubs; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.pending_scrubs (producer, head) FROM stdin;
\.


--
-- Data for Name: plan_reports; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.plan_reports (consumer, stack, producer, release_number, inferred, reported_at) FROM stdin;
\.


--
-- Data for Name: preview_stages; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.preview_stages (preview, consumer, stack, made_at_microseconds, expires_at, summary, outputs) FROM stdin;
\.


--
-- Data for Name: producers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.producers (name, head, current_release, record) FROM stdin;
network	1798612498022103	2	                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                {"accepted":{"origin":{"location":"s3://states/state","state":{"lineage":"18c740a7404a3aea844b151d99306397","serial":3}},"version":"1f75c223f7f8d2abe1a1e8d5161d9623e574aec8e11ad7da5dbf40f64e37884b","entry":"c339ddac78c11bd6061e1bafd946895ae620de45b668952941979552c95cf836","written_at":null},"hold":{"id":"34508ce49c5b","reasons":["emptied"],"since":"2026-12-30T06:34:58Z","serial":4,"lock":null,"changes":{"added":[],"changed":[],"removed":["large","private_subnets","vpc_id"]}},"last_approval":null,"withdrawn":{"internal":{"reason":"sensitive","at":"2026-12-30T06:34:57Z","counter":1798612497893577,"last_release":1,"acknowledged":false}},"retired":[],"findings":{"verdicts":{},"suspicions":{},"notes":[]},"snapshot":null,"interrupted":null,"confirmed":null,"has_missed_confirmation":false,"taints":[],"new_taints":[],"is_ephemeral":false,"oldest_release":0,"ended_at":null,"released_in":1798612497893577,"first_released_in":1798612497701929}
\.


--
-- Data for Name: refusals; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.refusals (token, asked, refusal, at_milliseconds) FROM stdin;
\.


--
-- Data for Name: releases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.releases (producer, number, published_at, first_head, state_serial, state_written_at) FROM stdin;
network	1	1798612497	1798612497701929	1	0
network	2	1798612497	1798612497893577	3	0
\.


--
-- Data for Name: trigger_controls; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.trigger_controls (consumer, trigger_name, version, control) FROM stdin;
payments	webhook	2	{"paused":null,"resumed_at":null,"waiting":{},"failure":null,"rate_limit":null,"burst":{}}
\.


--
-- Data for Name: value_bundles; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.value_bundles (producer, id, has_room, body) FROM stdin;
network	1	1	                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                                ["tuple",["string","string"]]["a","b"]"string""vpc-1""number"9223372036854775808"string""vpc-2"
\.


--
-- Name: _sqlx_migrations _sqlx_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);


--
-- Name: active_policy active_policy_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.active_policy
    ADD CONSTRAINT active_policy_pkey PRIMARY KEY (id);


--
-- Name: alert_subscriptions alert_subscriptions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.alert_subscriptions
    ADD CONSTRAINT alert_subscriptions_pkey PRIMARY KEY (kind, name);


--
-- Name: arrivals arrivals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (producer, consumer, location, release_number);


--
-- Name: bindings bindings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.bindings
    ADD CONSTRAINT bindings_pkey PRIMARY KEY (name);


--
-- Name: console_sessions console_sessions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.console_sessions
    ADD CONSTRAINT console_sessions_pkey PRIMARY KEY (digest);


--
-- Name: cursors cursors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (consumer, trigger_name, producer);


--
-- Name: deliveries deliveries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);


--
-- Name: delivery_attempts delivery_attempts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.delivery_attempts
    ADD CONSTRAINT delivery_attempts_pkey PRIMARY KEY (delivery, at_microseconds);


--
-- Name: discarded_values discarded_values_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.discarded_values
    ADD CONSTRAINT discarded_values_pkey PRIMARY KEY (producer, bundle, slot);


--
-- Name: exposures exposures_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.exposures
    ADD CONSTRAINT exposures_pkey PRIMARY KEY (producer, output, consumer, channel);


--
-- Name: failing_mirrors failing_mirrors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.failing_mirrors
    ADD CONSTRAINT failing_mirrors_pkey PRIMARY KEY (consumer, name);


--
-- Name: last_reads last_reads_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.last_reads
    ADD CONSTRAINT last_reads_pkey PRIMARY KEY (producer, consumer);


--
-- Name: late_stacks late_stacks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.late_stacks
    ADD CONSTRAINT late_stacks_pkey PRIMARY KEY (producer, consumer);


--
-- Name: listed_families listed_families_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.listed_families
    ADD CONSTRAINT listed_families_pkey PRIMARY KEY (family);


--
-- Name: mirror_deletions mirror_deletions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mirror_deletions
    ADD CONSTRAINT mirror_deletions_pkey PRIMARY KEY (location, entry);


--
-- Name: mirror_erasures mirror_erasures_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mirror_erasures
    ADD CONSTRAINT mirror_erasures_pkey PRIMARY KEY (location, producer);


--
-- Name: mirror_progress mirror_progress_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mirror_progress
    ADD CONSTRAINT mirror_progress_pkey PRIMARY KEY (consumer, location, producer);


--
-- Name: mirrors mirrors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mirrors
    ADD CONSTRAINT mirrors_pkey PRIMARY KEY (consumer, location);


--
-- Name: output_spans output_spans_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.output_spans
    ADD CONSTRAINT output_spans_pkey PRIMARY KEY (producer, output, first_release);


--
-- Name: pending_scrubs pending_scrubs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.pending_scrubs
    ADD CONSTRAINT pending_scrubs_pkey PRIMARY KEY (producer, head);


--
-- Name: plan_reports plan_reports_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.plan_reports
    ADD CONSTRAINT plan_reports_pkey PRIMARY KEY (consumer, stack, producer);


--
-- Name: preview_stages preview_stages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.preview_stages
    ADD CONSTRAINT preview_stages_pkey PRIMARY KEY (preview, consumer, stack);


--
-- Name: producers producers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.producers
    ADD CONSTRAINT producers_pkey PRIMARY KEY (name);


--
-- Name: refusals refusals_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.refusals
    ADD CONSTRAINT refusals_pkey PRIMARY KEY (token, asked);


--
-- Name: releases releases_pkey1; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.releases
    ADD CONSTRAINT releases_pkey1 PRIMARY KEY (producer, number);


--
-- Name: trigger_controls trigger_controls_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.trigger_controls
    ADD CONSTRAINT trigger_controls_pkey PRIMARY KEY (consumer, trigger_name);


--
-- Name: value_bundles value_bundles_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.value_bundles
    ADD CONSTRAINT value_bundles_pkey PRIMARY KEY (producer, id);


--
-- Name: arrivals_by_consumer; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX arrivals_by_consumer ON public.arrivals USING btree (consumer, location);


--
-- Name: arrivals_by_release; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX arrivals_by_release ON public.arrivals USING btree (producer, release_number);


--
-- Name: cursors_by_producer; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX cursors_by_producer ON public.cursors USING btree (producer);


--
-- Name: deliveries_by_cursor; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX deliveries_by_cursor ON public.deliveries USING btree (consumer, trigger_name, producer, at_microseconds);


--
-- Name: deliveries_by_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX deliveries_by_state ON public.deliveries USING btree (state, consumer, trigger_name);


--
-- Name: deliveries_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX deliveries_by_time ON public.deliveries USING btree (at_microseconds);


--
-- Name: events_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX events_by_time ON public.events USING btree (at_microseconds);


--
-- Name: output_spans_by_release; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX output_spans_by_release ON public.output_spans USING btree (producer, last_release, first_release);


--
-- Name: preview_stages_by_stack; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX preview_stages_by_stack ON public.preview_stages USING btree (stack);


--
-- Name: refusals_by_time; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX refusals_by_time ON public.refusals USING btree (at_milliseconds);


--
-- PostgreSQL database dump complete
--

\unrestrict KOQykbDRvxGqkvsgItEzPxmiKOTUCAsKphPGWcDAKkhsKcJhrhrPiUpdJjZy1eC

