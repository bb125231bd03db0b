//! Turns single permissions into IAM documents of a size that AWS takes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// AWS's limit for a managed policy.
const MAX_DOCUMENT_CHARS: usize = 6144;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    AssumeRoles,
    ReadStates,
    ListStates,
    ReadVersionedStates,
    ListVersionedStates,
    ReadLocks,
    Decrypt,
    TakeEvents,
    ListParameters,
    WriteParameters,
    ReadParameters,
    WriteObjects,
    ListObjectVersions,
    Encrypt,
}

impl Purpose {
    fn actions(self) -> &'static [&'static str] {
        match self {
            // EKS Pod Identity tags its sessions, and those tags pass on to every later role.
            Self::AssumeRoles => &["sts:AssumeRole", "sts:TagSession"],
            Self::ReadStates => &["s3:GetObject"],
            Self::ListStates => &["s3:ListBucket"],
            Self::ReadVersionedStates => &["s3:GetObject", "s3:GetObjectVersion"],
            Self::ListVersionedStates => &["s3:ListBucket", "s3:ListBucketVersions"],
            Self::ReadLocks => &["dynamodb:GetItem"],
            Self::Decrypt => &["kms:Decrypt"],
            Self::TakeEvents => &["sqs:DeleteMessage", "sqs:ReceiveMessage"],
            Self::ListParameters => &["ssm:GetParametersByPath"],
            Self::WriteParameters => &[
                "ssm:AddTagsToResource",
                "ssm:DeleteParameter",
                "ssm:ListTagsForResource",
                "ssm:PutParameter",
            ],
            Self::WriteObjects => &[
                "s3:DeleteObject",
                "s3:DeleteObjectVersion",
                "s3:GetObject",
                "s3:GetObjectVersion",
                "s3:PutObject",
            ],
            Self::ListObjectVersions => &["s3:ListBucketVersions"],
            Self::Encrypt => &["kms:Decrypt", "kms:GenerateDataKey"],
            Self::ReadParameters => &["ssm:GetParameter", "ssm:GetParameters"],
        }
    }
}

/// An operator and a key.
pub type Test = (&'static str, &'static str);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    purpose: Purpose,
    resource: String,
    conditions: Vec<(Test, String)>,
}

impl Permission {
    pub fn new(purpose: Purpose, resource: String) -> Self {
        Self { purpose, resource, conditions: Vec::new() }
    }

    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    pub fn when(mut self, test: Test, value: String) -> Self {
        self.conditions.push((test, value));
        self
    }
}

/// Keeps text from meaning a wildcard or a variable to IAM.
pub fn literal(text: &str) -> String {
    let escape = |character| match character {
        '*' | '?' | '$' => format!("${{{character}}}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

/// As few documents as hold them all.
pub fn documents(permissions: &BTreeSet<Permission>) -> Vec<Value> {
    let (mut documents, mut part) = (Vec::new(), Vec::new());
    for permission in permissions {
        part.push(permission);
        if part.len() > 1 && allowing(&part).to_string().len() > MAX_DOCUMENT_CHARS {
            part.pop();
            documents.push(allowing(&std::mem::replace(&mut part, vec![permission])));
        }
    }
    documents.push(allowing(&part));
    documents
}

fn allowing(permissions: &[&Permission]) -> Value {
    // Permissions share a statement if they differ in their resource alone, or in the value of
    // their last condition alone. Otherwise it would allow combinations that nobody asked for.
    let mut groups = BTreeMap::<_, Vec<&Permission>>::new();
    for permission in permissions {
        let last = permission.conditions.split_last();
        let common = last.map(|((test, _), others)| (&permission.resource, others, test));
        groups.entry((permission.purpose, common)).or_default().push(permission);
    }
    let statement = |((purpose, _), group): ((Purpose, _), Vec<&Permission>)| {
        let resources: BTreeSet<_> = group.iter().map(|permission| &permission.resource).collect();
        let mut conditions = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for ((operator, key), value) in group.iter().flat_map(|permission| &permission.conditions) {
            conditions.entry(operator).or_default().entry(key).or_default().insert(value);
        }
        let mut statement =
            json!({"Effect": "Allow", "Action": purpose.actions(), "Resource": resources});
        if !conditions.is_empty() {
            statement["Condition"] = json!(conditions);
        }
        statement
    };
    document(groups.into_iter().map(statement))
}

/// The external ids that each principal sends. `None` stands for a call without one.
pub type Trusted<'a> = BTreeMap<String, BTreeSet<Option<&'a str>>>;

pub fn trusting(trusted: &Trusted) -> Value {
    document(trusted.iter().map(|(principal, ids)| {
        let mut statement =
            json!({"Effect": "Allow", "Principal": {"AWS": [principal]}, "Action": Purpose::AssumeRoles.actions()});
        if let Some(ids) = ids.iter().map(|id| id.map(literal)).collect::<Option<Vec<_>>>() {
            statement["Condition"] = json!({"StringEquals": {"sts:ExternalId": ids}});
        }
        statement
    }))
}

fn document(statements: impl Iterator<Item = Value>) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements.collect::<Vec<_>>()})
}
