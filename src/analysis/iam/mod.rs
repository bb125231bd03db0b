//! The least that AWS must allow for a policy to work, as IAM documents.

mod mirrors;
mod statements;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::Serialize;
use serde_json::Value;

use crate::policy::{
    AwsAccess, EventQueue, KeyProvider, KeyService, Policy, Producer, S3Source, Source, quoted,
};
use statements::{Permission, Purpose, Test, Trusted, literal};

/// AWS's default quota of managed policies on one role.
const MAX_ATTACHED: usize = 10;
const READER: &str = "state-reader";
const PREFIX: Test = ("StringLike", "s3:prefix");
const LOCK_ID: Test = ("ForAllValues:StringLike", "dynamodb:LeadingKeys");
const VIA_SERVICE: Test = ("StringLike", "kms:ViaService");
const TABLE_CONTEXT: Test = ("StringLike", "kms:EncryptionContext:aws:dynamodb:tableName");
const QUEUE_CONTEXT: Test = ("StringLikeIfExists", "kms:EncryptionContext:aws:sqs:arn");
const ALIAS: Test = ("ForAnyValue:StringEquals", "kms:ResourceAliases");

/// An IAM role or user.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actor {
    partition: String,
    account: String,
    /// Such as `role/outcrop`.
    resource: String,
}

impl FromStr for Actor {
    type Err = &'static str;

    fn from_str(arn: &str) -> Result<Self, Self::Err> {
        match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["arn", partition, "iam", "", account, resource]
                if partition.starts_with("aws")
                    && account.len() == 12
                    && account.bytes().all(|byte| byte.is_ascii_digit())
                    && matches!(resource.split_once('/'), Some(("role" | "user", name)) if !name.is_empty())
                    && literal(arn) == arn =>
            {
                Ok(Self {
                    partition: partition.into(),
                    account: account.into(),
                    resource: resource.into(),
                })
            }
            _ => Err(
                "it must be the ARN of a role or user, such as arn:aws:iam::123456789012:role/outcrop",
            ),
        }
    }
}

impl Actor {
    fn arn(&self) -> String {
        self.owned("iam", "", &self.resource)
    }

    /// The ARN of something in this actor's account.
    fn owned(&self, service: &str, region: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition, self.account)
    }

    /// The ARN of a bucket or an access point, and what follows it in those of its objects.
    fn bucket(&self, name: &str) -> (String, &'static str) {
        match literal(name) {
            arn if arn.starts_with("arn:") => (arn, "/object/"),
            name => (format!("arn:{}:s3:::{name}", self.partition), "/"),
        }
    }

    fn label(&self) -> String {
        format!("{}:{}", self.account, self.resource)
    }
}

/// What the server's surroundings decide, and a policy does not say.
pub struct Surroundings {
    pub principal: Actor,
    pub profiles: BTreeMap<String, Actor>,
    pub region: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Generated {
    pub documents: BTreeMap<String, Document>,
    /// Where the documents fall short of what Outcrop needs, or allow more.
    pub findings: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Document {
    /// `permissions` or `trust`.
    pub kind: &'static str,
    /// An ARN, or the account in which a consumer's own roles need it.
    pub attach_to: String,
    pub policy: Value,
}

pub fn generate(policy: &Policy, surroundings: &Surroundings) -> Generated {
    let mut needs = Needs {
        surroundings,
        permissions: BTreeMap::new(),
        trust: BTreeMap::new(),
        generated: Generated { documents: BTreeMap::new(), findings: BTreeSet::new() },
    };
    for producer in policy.producers.values() {
        let keys = Vec::from_iter(producer.source.key().as_deref().map(literal));
        needs.producer(producer, &keys, &[]);
    }
    for family in &policy.families {
        let prefixes: Vec<_> = family.scopes().iter().map(|scope| literal(scope.prefix)).collect();
        needs.producer(&family.entry, &family.key_wildcards(literal), &prefixes);
    }
    for (name, queue) in &policy.events {
        needs.queue(name, queue);
    }
    for (name, consumer) in &policy.consumers {
        for mirror in &consumer.mirrors {
            needs.mirror(name, mirror);
        }
    }
    needs.finish()
}

struct Needs<'a> {
    surroundings: &'a Surroundings,
    /// By who needs them, and for which job.
    permissions: BTreeMap<(Actor, &'static str), BTreeSet<Permission>>,
    trust: BTreeMap<Actor, Trusted<'a>>,
    generated: Generated,
}

impl<'a> Needs<'a> {
    fn report(&mut self, finding: String) {
        self.generated.findings.insert(finding);
    }

    fn allow(&mut self, actor: &Actor, job: &'static str, permission: Permission) {
        self.permissions.entry((actor.clone(), job)).or_default().insert(permission);
    }

    /// Who makes the calls. If that is a role, it can be assumed from here on.
    fn actor(&mut self, access: &'a AwsAccess, job: &'static str) -> Option<Actor> {
        let Surroundings { principal, profiles, .. } = self.surroundings;
        let of_token =
            access.web_identity.as_ref().and_then(|(role, _)| role.role_arn.parse().ok());
        if let Some(keys) = access.keys.as_ref().filter(|_| of_token.is_none()) {
            if access.endpoints.is_empty() {
                self.report(format!(
                    "nothing is allowed to the key in {}, whose user the policy does not name",
                    keys.id
                ));
            }
            return None;
        }
        let base = match access.profile.as_ref().map(|name| profiles.get(name).ok_or(name)) {
            _ if of_token.is_some() => of_token.as_ref()?,
            None => principal,
            Some(Ok(actor)) => actor,
            Some(Err(name)) => {
                let name = quoted(name);
                self.report(format!("nothing is allowed to the profile {name}: say who it is with --profile NAME=ARN"));
                return None;
            }
        };
        let Some(assumed) = &access.assume_role else { return Some(base.clone()) };
        let role = assumed.role_arn.parse::<Actor>();
        let role = role
            .map_err(|why| {
                self.report(format!("nothing is allowed to {}: {why}", quoted(&assumed.role_arn)))
            })
            .ok()?;
        self.allow(base, job, Permission::new(Purpose::AssumeRoles, role.arn()));
        let ids = self.trust.entry(role.clone()).or_default().entry(base.arn()).or_default();
        ids.insert(assumed.external_id.as_deref());
        Some(role)
    }

    fn region(&mut self, access: &AwsAccess, entry: &str) -> String {
        access.region.clone().or(self.surroundings.region.clone()).unwrap_or_else(|| {
            self.report(format!("`{entry}` has no `region`, so every region is allowed: give it one, or use --region"));
            "*".into()
        })
    }

    /// `keys` and `prefixes` are in IAM's notation.
    fn producer(&mut self, producer: &'a Producer, keys: &[String], prefixes: &[String]) {
        if let Source::S3(source) = &producer.source {
            self.bucket(&producer.name, source, keys, prefixes);
        }
        let overridden = producer.overrides.iter().map(|one| &one.settings.encryption);
        let encryptions = overridden.chain([&producer.encryption]).flatten();
        for key in encryptions.flat_map(|encryption| &encryption.keys) {
            let KeyProvider::Service(service) = &key.provider else { continue };
            let KeyService::Aws(kms) = &**service else { continue };
            match (self.actor(&kms.access, READER), &kms.id) {
                (Some(actor), Some(id)) => {
                    let permission = self.decryption(&actor, id, &kms.access, &producer.name);
                    self.allow(&actor, READER, permission);
                }
                (_, None) => self.report(format!(
                    "`{}` cannot be decrypted: give its `aws_kms` a `kms_key_id`",
                    producer.name
                )),
                (None, _) => {}
            }
        }
    }

    fn bucket(&mut self, name: &str, source: &'a S3Source, keys: &[String], prefixes: &[String]) {
        let Some(actor) = self.actor(&source.access, READER) else { return };
        let (bucket_name, (bucket, objects)) =
            (literal(&source.bucket), actor.bucket(&source.bucket));
        let locks = keys.iter().filter(|_| source.use_lockfile).map(|key| format!("{key}.tflock"));
        let read: Vec<_> = keys.iter().cloned().chain(locks).collect();
        // Under a lock, the last finished state may be an earlier version.
        let (reading, listing) = match source.use_lockfile || source.dynamodb_table.is_some() {
            true => (Purpose::ReadVersionedStates, Purpose::ListVersionedStates),
            false => (Purpose::ReadStates, Purpose::ListStates),
        };
        for key in &read {
            self.allow(&actor, READER, Permission::new(reading, format!("{bucket}{objects}{key}")));
        }
        // S3 says that an object is absent only to those who may list it.
        for prefix in read.iter().chain(prefixes) {
            let permission = Permission::new(listing, bucket.clone());
            self.allow(&actor, READER, permission.when(PREFIX, prefix.clone()));
        }
        if let Some(table) = source.dynamodb_table.as_deref().map(literal) {
            let table = match table.starts_with("arn:") {
                true => table,
                false => actor.owned(
                    "dynamodb",
                    &self.region(&source.access, name),
                    &format!("table/{table}"),
                ),
            };
            let name = table.rsplit('/').next().unwrap_or_default().to_owned();
            self.allow_through(&actor, &table, TABLE_CONTEXT, name);
            for key in keys {
                let probe = Permission::new(Purpose::ReadLocks, table.clone());
                self.allow(&actor, READER, probe.when(LOCK_ID, format!("{bucket_name}/{key}")));
            }
        }
        if let Some(id) = &source.kms_key_id {
            let service = format!("s3.{}.amazonaws.com", self.region(&source.access, name));
            let permission = self.decryption(&actor, id, &source.access, name);
            self.allow(&actor, READER, permission.when(VIA_SERVICE, service));
        }
    }

    /// `id` is a key's id, an alias, or the ARN of either.
    fn decryption(
        &mut self,
        actor: &Actor,
        id: &str,
        access: &AwsAccess,
        entry: &str,
    ) -> Permission {
        let arn = match literal(id) {
            id if id.starts_with("arn:") => id,
            id if id.starts_with("alias/") => actor.owned("kms", &self.region(access, entry), &id),
            id => actor.owned("kms", &self.region(access, entry), &format!("key/{id}")),
        };
        // As a resource, an alias's ARN says nothing about its key.
        match arn.split_once(":alias/") {
            Some((home, alias)) => Permission::new(Purpose::Decrypt, format!("{home}:key/*"))
                .when(ALIAS, format!("alias/{alias}")),
            None => Permission::new(Purpose::Decrypt, arn),
        }
    }

    fn queue(&mut self, name: &str, queue: &'a EventQueue) {
        let Some(actor) = self.actor(&queue.access, READER) else { return };
        let url = literal(&queue.url);
        let ["https:" | "http:", "", _, account, queue_name] =
            url.split('/').collect::<Vec<_>>()[..]
        else {
            return self.report(format!("nothing is allowed for `{name}`: its `queue_url` must end with an account and a name"));
        };
        let arn = format!(
            "arn:{}:sqs:{}:{account}:{queue_name}",
            actor.partition,
            self.region(&queue.access, name)
        );
        self.allow_through(&actor, &arn, QUEUE_CONTEXT, arn.clone());
        self.allow(&actor, READER, Permission::new(Purpose::TakeEvents, arn));
    }

    /// A table or queue may be under a customer's key. Its service may use any, for this resource alone.
    fn allow_through(&mut self, actor: &Actor, resource: &str, context: Test, value: String) {
        let ["arn", partition, service, region, account, ..] =
            resource.split(':').collect::<Vec<_>>()[..]
        else {
            return;
        };
        let keys = Permission::new(
            Purpose::Decrypt,
            format!("arn:{partition}:kms:{region}:{account}:key/*"),
        );
        self.allow(
            actor,
            READER,
            keys.when(VIA_SERVICE, format!("{service}.{region}.amazonaws.com"))
                .when(context, value),
        );
    }

    /// Spreads the permissions over as many documents as they need, and returns how many.
    fn add_documents(
        &mut self,
        name: &str,
        attach_to: &str,
        permissions: &BTreeSet<Permission>,
    ) -> usize {
        let documents = statements::documents(permissions);
        let count = documents.len();
        for (number, policy) in (1..).zip(documents) {
            let name = if number == 1 { name.to_owned() } else { format!("{name}:{number}") };
            let document =
                Document { kind: "permissions", attach_to: attach_to.to_owned(), policy };
            self.generated.documents.insert(name, document);
        }
        count
    }

    fn finish(mut self) -> Generated {
        let mut attached = BTreeMap::<_, usize>::new();
        for ((actor, job), permissions) in std::mem::take(&mut self.permissions) {
            let is_own = actor == self.surroundings.principal;
            let name = if is_own { job.to_owned() } else { format!("{job}:{}", actor.label()) };
            *attached.entry(actor.arn()).or_default() +=
                self.add_documents(&name, &actor.arn(), &permissions);
        }
        for (arn, count) in attached.into_iter().filter(|(_, count)| *count > MAX_ATTACHED) {
            self.report(format!(
                "{arn} needs {count} documents, and AWS attaches {MAX_ATTACHED} by default: use \
                 placeholders for similar states, or several roles"
            ));
        }
        for (role, trusted) in std::mem::take(&mut self.trust) {
            if trusted.values().any(|ids| ids.contains(&None) && ids.len() > 1) {
                self.report(format!(
                    "{} is assumed both with and without an `external_id`, so its trust demands none: give one everywhere",
                    role.arn()
                ));
            }
            let document = Document {
                kind: "trust",
                attach_to: role.arn(),
                policy: statements::trusting(&trusted),
            };
            self.generated.documents.insert(format!("trust:{}", role.label()), document);
        }
        self.generated
    }
}
